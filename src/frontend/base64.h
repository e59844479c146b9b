/* base64.h: decodes base64, in which files travel inside JSON. Thread: any. */
#pragma once

#include "base/error.h"
#include "base/str.h"

/* Decodes the length bytes of text in place, and leaves *out pointing at them. White space, as in
 * the lines that base64(1) writes, is passed over; the padding may be missing. */
WK_NODISCARD wk_error *wk_base64_decode(char *text, size_t length, wk_str *out);
