/* answer.h: reads what S3 and STS write: flat XML without CDATA or prefixes, and two kinds of date.
 */
#pragma once

#include "base/buf.h"

/* Finds the next element of this name. *content is what lies between its tags, as it is written,
 * and *rest is what follows. */
bool wk_xml_next(wk_str *rest, const char *name, wk_str *content);

/* The same for the first one. Empty if there is none. */
wk_str wk_xml_find(wk_str xml, const char *name);

/* Replaces *out with the text of the first one, with its entities resolved. */
void wk_xml_text(wk_str xml, const char *name, wk_buf *out);

/* The Unix time of "2026-01-31T12:00:00Z", with or without a fraction, or of HTTP's "Sat, 31 Jan
 * 2026 12:00:00 GMT". 0 for anything else. */
int64_t wk_time_of_iso(wk_str text);
int64_t wk_time_of_http(wk_str text);
