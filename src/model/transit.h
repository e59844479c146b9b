/* transit.h: where a tensor lies, and its way from there to where it is needed.
 *
 * For a model that has said WHELK_ModelLetServerMoveTensors, the memory that its backend names is
 * where it works: asking for CPU gets memory that the host can use, whatever the caller gave. Other
 * backends get the caller's memory as it is, as in Triton. */
#pragma once

#include "model/request.h"

/* Copies from.size bytes. The two may overlap if both are on the host. */
WK_NODISCARD wk_error *wk_memory_copy(void *to, wk_memory to_memory, const void *from,
                                      wk_memory from_memory);

/* Copies the pieces end to end. */
WK_NODISCARD wk_error *wk_memory_join(void *to, wk_memory to_memory, const wk_input_buffer *pieces,
                                      uint32_t count);

/* One buffer of an input, for a backend that works in `wanted`. A copy lasts until the request is
 * handed back. */
WK_NODISCARD wk_error *wk_input_reach(const wk_input *input, uint32_t index, wk_memory wanted,
                                      wk_input_buffer *out);
void wk_request_drop_copies(wk_request *request);

/* Gives the output its memory, for a backend that makes it in `made`. The backend writes to
 * output->writable, which is of the kind that output->writable_memory says. */
WK_NODISCARD wk_error *wk_output_open(wk_output *output, wk_memory made);

/* Once its backend has written them, brings the outputs to where their receiver wants them. */
WK_NODISCARD wk_error *wk_response_settle(wk_response *response);

/* Gives the output its memory and copies these pieces there, for a tensor that the server has. */
WK_NODISCARD wk_error *wk_output_fill(wk_output *output, const wk_input_buffer *pieces,
                                      uint32_t count);
