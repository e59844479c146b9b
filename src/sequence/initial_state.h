/* initial_state.h: the states that a model's config declares, each with its first value.
 * Read once, and from then on used by any thread. */
#pragma once

#include "base/arena.h"
#include "model/port.h"

typedef struct {
    wk_port port; /* the input */
    const char *output_name;
    bool is_in_place; /* use_same_buffer_for_input_output */
    bool is_growable;
    wk_shape first_shape; /* with the batch dimension */
    const void *first_data;
    size_t first_size;
} wk_state_form;

typedef struct {
    wk_state_form *items;
    uint32_t count;
    wk_arena arena;
} wk_state_forms;

/* Needs only the model's config and folder, and borrows from the config. *forms starts zeroed.
 * After a failure too, wk_state_forms_fini cleans up. */
WK_NODISCARD wk_error *wk_state_forms_read(wk_state_forms *forms, const wk_model *model);
void wk_state_forms_fini(wk_state_forms *forms);

/* The size of a tensor of zeros, or of empty strings. False if no memory could hold it. */
WK_NODISCARD bool wk_zeros_size(wk_type type, const int64_t *dims, size_t rank, size_t *out);

/* Whether these bytes are exactly a BYTES tensor of this shape. */
bool wk_holds_strings(wk_str rest, wk_shape shape);
