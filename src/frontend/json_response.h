/* json_response.h: writes the JSON of an inference response into memory that was sized for it. */
#pragma once

#include "frontend/result.h"

/* Room that is enough whatever the values are. The text is usually much shorter. */
size_t wk_json_response_room(const wk_result *result);

/* result has no error. A binary output is described, and its data left out. Fails for BYTES that
 * JSON cannot carry. */
WK_NODISCARD wk_error *wk_json_write_response(const wk_result *result, char *room, wk_str *out);
