/* infer.h: an inference of Triton 1's API, whatever the protocol. Thread: the call's loop. */
#pragma once

#include "frontend/call.h"
#include "frontend/v1/header.h"
#include "frontend/v1/writer.h"

/* What a response repeats of its request. Known once the header has been read. */
typedef struct {
    uint64_t id;
    uint64_t batch_size;
    bool batched;       /* the model's tensors start with the batch, which this API leaves out */
    bool wants_outputs; /* a request that lists none gets none */
} wk_v1_echo;

/* The inputs that are not in shared memory, in the order of the header. */
typedef struct {
    wk_str rest;
    uint32_t field; /* 0 if they lie back to back; else rest is a message, and this their field */
} wk_v1_data;

/* Takes the error of wk_call_open, and returns it with the code and the words that clients match.
 */
WK_NODISCARD wk_error *wk_v1_open_error(wk_error *err, wk_str model);

/* Describes the request to a call that is open. The data must last as long as the call. */
WK_NODISCARD wk_error *wk_v1_apply(wk_call *call, const wk_v1_header *header, wk_v1_data data,
                                   wk_v1_echo *echo);

static inline size_t wk_v1_output_count(const wk_result *result, const wk_v1_echo *echo)
{
    return result && echo->wants_outputs ? result->output_count : 0;
}

/* The fields of an InferResponseHeader. result has no error, or is NULL for a failure. On one line,
 * it leaves out classes that would be more than clients take in a header. */
void wk_v1_put_response(wk_v1_writer *w, const wk_result *result, const wk_v1_echo *echo);
