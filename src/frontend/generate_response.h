/* generate_response.h: writes one response in the flat JSON of generate. Thread: any.
 * The JSON never holds a line end, so it can be the data of a server-sent event as it is. */
#pragma once

#include "frontend/result.h"

/* Adds a result that has no error and is not empty to out; look at out->failed afterwards. Fails,
 * and adds nothing, for BYTES that JSON cannot carry. */
WK_NODISCARD wk_error *wk_generate_write_response(const wk_result *result, wk_buf *out);
