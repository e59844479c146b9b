/* tensors.h: lists of tensors, packed so that they can cross between two processes of this program
 * and be used where they land; and whether two lists agree. */
#pragma once

#include "client/client.h"

/* A request's inputs, or all the outputs of its responses. */
typedef struct {
    wk_client_tensor *items; /* their data is aligned */
    uint32_t count;
    bool is_refused; /* the model had no room for the request */
} wk_tensors;

typedef struct {
    wk_tensors *items;
    uint32_t count;
} wk_tensor_lists;

/* Look at out->failed afterwards. */
void wk_tensors_pack(const wk_client_tensor *tensor, wk_buf *out);
void wk_tensors_end_list(bool is_refused, wk_buf *out);

/* *out borrows bytes, which are aligned as malloc aligns, and lives in arena. */
WK_NODISCARD wk_error *wk_tensors_unpack(wk_str bytes, wk_arena *arena, wk_tensor_lists *out);

/* ---- compare.c ---- */

/* The tensor in `other` that answers to item `index` of `list`, or NULL. */
const wk_client_tensor *wk_tensors_match(const wk_tensors *list, size_t index,
                                         const wk_tensors *other);

/* NULL if they agree, or else an error of this code that says how they do not. Reals may be apart
 * by `tolerance` times the sum of the expected value's size and the mean size in its tensor. All
 * else must be equal. */
WK_NODISCARD wk_error *wk_tensor_compare(const wk_client_tensor *expected,
                                         const wk_client_tensor *found, double tolerance,
                                         wk_code code);
