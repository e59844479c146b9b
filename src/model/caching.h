/* caching.h: requests to a model that uses the response cache.
 * A caller's memory may change under us if it is shared. So that no caller can plant an answer for
 * others, the key is made of a private copy of the inputs, the model runs on that copy, and it
 * writes to private outputs, which are stored and then copied to the caller.
 * Without room for that copy a request may still find an answer, but leaves none. */
#pragma once

#include "model/cache.h"
#include "model/request.h"

/* Takes a request that has begun: answers it from the cache, or gives it to its scheduler and
 * stores the answer. The contract is that of a scheduler's submit. */
WK_NODISCARD wk_error *wk_caching_submit(wk_request *request);

/* Points the inputs at the caller's memory again, and frees submission.input_copy. */
void wk_caching_restore_inputs(wk_request *request);

/* Of which load of which model this is, and for an ensemble which of its members serve now. */
wk_digest wk_caching_loads(const wk_model *model, wk_digest secret);

/* Of everything that decides the answer: the loads, and the inputs with their shapes, the
 * parameters and the requested outputs, each in any order. */
wk_digest wk_caching_key(const wk_request *request, wk_digest loads, wk_digest secret);

/* A response without an error, as bytes that only the same model can unpack. Returns whether it is
 * fit to keep: each output has the size that its shape asks for. */
bool wk_caching_pack(const wk_response *response, wk_buf *out);

/* Fills an empty response, asking its allocator for each output. */
WK_NODISCARD wk_error *wk_caching_unpack(wk_str bytes, wk_response *response);
