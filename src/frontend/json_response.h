/* json_response.h: writes the JSON of an inference response into memory that was sized for it. */
#pragma once

#include "frontend/result.h"

/* Room that is enough whatever the values are. The text is usually much shorter. */
size_t wk_json_response_room(const wk_result *result);

/* result has no error. A binary or shared output is described, and its data left out. Fails for
 * BYTES that JSON cannot carry. */
WK_NODISCARD wk_error *wk_json_write_response(const wk_result *result, char *room, wk_str *out);

/* ---- Its parts. Each put function writes at out, and returns the new end. ---- */

char *wk_json_put_string(char *out, wk_str text);

/* Its name, a colon and its value. */
char *wk_json_put_parameter(char *out, const wk_parameter *parameter);

/* Each element is followed by a comma. */
char *wk_json_put_elements(char *out, const wk_output *output);

/* For BYTES: fails unless every element is UTF-8. */
WK_NODISCARD wk_error *wk_json_check_is_text(const wk_output *output);
