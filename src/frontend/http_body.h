/* http_body.h: describes a call's request from the body of an HTTP inference.
 * The call, which is open, borrows the body for as long as it lasts. */
#pragma once

#include "frontend/call.h"

/* The body is json_size bytes of JSON and then the binary tensors, in the order of the inputs. */
WK_NODISCARD wk_error *wk_http_read_body(wk_call *call, wk_str body, size_t json_size,
                                         size_t max_input_size);

/* The body is the model's only input, with no JSON. Every output will be binary. */
WK_NODISCARD wk_error *wk_http_read_raw_body(wk_call *call, wk_str body, size_t max_input_size);

/* Checks the size of the JSON, or else of a raw body, against --http-max-input-size. */
WK_NODISCARD wk_error *wk_http_check_size(bool raw, uint64_t size, size_t max_input_size);
