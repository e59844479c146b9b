/* initial_state.c: see initial_state.h. */
#include "sequence/initial_state.h"

#include "base/file.h"
#include "base/problems.h"
#include "model/model.h"
#include "telemetry/log.h"

typedef Inference__ModelSequenceBatching__State state_config;
typedef Inference__ModelSequenceBatching__InitialState initial_config;

bool wk_zeros_size(wk_type type, const int64_t *dims, size_t rank, size_t *out)
{
    uint64_t elements;
    size_t element_size = type == WK_TYPE_BYTES ? sizeof(uint32_t) : wk_type_size(type);
    return wk_shape_elements(dims, rank, &elements) &&
           !__builtin_mul_overflow(elements, element_size, out) && *out <= PTRDIFF_MAX;
}

bool wk_holds_strings(wk_str rest, wk_shape shape)
{
    uint64_t count;
    if (!wk_shape_elements(shape.dims, shape.rank, &count))
        return false;
    for (wk_str element; count && wk_bytes_next(&rest, &element);)
        count--;
    return count == 0 && rest.len == 0;
}

/* Leaves first_data NULL if the state is to start as zeros after all. */
static wk_error *use_contents(wk_state_form *form, wk_arena *arena, const char *path,
                              wk_str contents)
{
    const char *name = form->port.name;
    wk_shape_string shape = wk_shape_text(form->first_shape.dims, form->first_shape.rank);
    if (form->port.type == WK_TYPE_BYTES) {
        /* Triton never uses such a file's contents, so repositories have any bytes in it. */
        if (!wk_holds_strings(contents, form->first_shape)) {
            WK_LOG_WARNING("'%s' has no effect, and state '%s' starts as empty strings: expected "
                           "strings of shape %s, each a 4-byte little-endian length and its bytes",
                           path, name, shape.text);
            return NULL;
        }
        form->first_size = contents.len;
    }
    if (contents.len < form->first_size)
        return wk_errorf(WK_INVALID_ARG,
                         "initial_state setting expects %zu bytes, but the data provided from "
                         "'%s' only has %zu bytes; expected raw %s values of shape %s",
                         form->first_size, path, contents.len, wk_type_name(form->port.type),
                         shape.text);
    if (contents.len > form->first_size)
        WK_LOG_WARNING("'%s' has %zu bytes, of which state '%s' takes only the first %zu", path,
                       contents.len, name, form->first_size);
    form->first_data = wk_arena_copy(arena, contents.ptr, form->first_size);
    return form->first_data ? NULL : wk_error_no_memory();
}

static wk_error *read_file(wk_state_form *form, wk_arena *arena, const wk_model *model,
                           const char *name)
{
    const char *path = wk_arena_textf(arena, "%s/initial_state/%s", model->folder, name);
    if (!path)
        return wk_error_no_memory();
    wk_buf contents = {0};
    wk_error *err = wk_file_read(path, PTRDIFF_MAX, &contents);
    if (!err)
        err = use_contents(form, arena, path, wk_buf_str(&contents));
    wk_buf_fini(&contents);
    return err;
}

static wk_error *read_form(wk_state_form *form, wk_arena *arena, const wk_model *model,
                           const state_config *config)
{
    const initial_config *initial = config->n_initial_state ? config->initial_state[0] : NULL;
    uint32_t first = wk_model_config(model)->max_batch_size > 0;
    uint32_t rank = first + (uint32_t)config->n_dims;
    int64_t *dims = wk_arena_array(arena, rank + 1, sizeof *dims);
    if (!dims)
        return wk_error_no_memory();
    dims[0] = 1;
    for (size_t i = 0; i < config->n_dims; i++) {
        int64_t size = initial ? initial->dims[i] : config->dims[i];
        dims[first + i] = size == -1 ? 1 : size;
    }
    *form =
        (wk_state_form){.port = {.name = config->input_name, .type = (wk_type)config->data_type},
                        .output_name = config->output_name,
                        .is_in_place = config->use_same_buffer_for_input_output,
                        .is_growable = config->use_growable_memory,
                        .first_shape = {dims, rank}};
    if (!wk_zeros_size(form->port.type, dims, rank, &form->first_size))
        return wk_errorf(WK_INVALID_ARG, "its shape %s is too large for any memory",
                         wk_shape_text(dims, rank).text);
    if (initial && initial->state_data_case ==
                       INFERENCE__MODEL_SEQUENCE_BATCHING__INITIAL_STATE__STATE_DATA_DATA_FILE)
        WK_TRY(read_file(form, arena, model, initial->data_file));
    if (!form->first_data)
        form->first_data = wk_arena_array(arena, form->first_size, 1);
    return form->first_data ? NULL : wk_error_no_memory();
}

wk_error *wk_state_forms_read(wk_state_forms *forms, const wk_model *model)
{
    const Inference__ModelSequenceBatching *config = wk_model_config(model)->sequence_batching;
    forms->items = wk_arena_array(&forms->arena, config->n_state, sizeof *forms->items);
    if (!forms->items)
        return wk_error_no_memory();
    forms->count = (uint32_t)config->n_state;
    for (uint32_t i = 0; i < forms->count; i++)
        WK_CHECK(wk_error_wrap(read_form(&forms->items[i], &forms->arena, model, config->state[i]),
                               "state '%s' of model '%s'", config->state[i]->input_name,
                               model->info.name));
    return NULL;
}

void wk_state_forms_fini(wk_state_forms *forms)
{
    wk_arena_fini(&forms->arena);
}
