/* generate_request.h: describes a call's request from the flat JSON of generate.
 * The call, which is open, borrows nothing from the text. */
#pragma once

#include "frontend/call.h"

/* max_input_size bounds the tensors together. */
WK_NODISCARD wk_error *wk_generate_read_request(wk_call *call, wk_str text, size_t max_input_size);
