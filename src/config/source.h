/* source.h: the text of a file as people save it, and a way to point into it. */
#pragma once

#include "base/arena.h"
#include "base/buf.h"
#include "base/error.h"

#define WK_SOURCE_MAX_SIZE ((size_t)16 << 20)

/* What comes before the position in an error of the parser, and in one of the rules. */
#define WK_SYNTAX_ERROR_OPENING "failed to read text proto from "
#define WK_POSITION_OPENING " (at "

/* The text has no byte-order mark, its lines end in LF, and a NUL follows it. */
typedef struct {
    const char *path;
    wk_str text;
    const char *oddity; /* how it was saved, such as "in UTF-16", unless as plain UTF-8 */
} wk_source;

/* Reads UTF-8 or UTF-16 with any line ends. *out lives in arena. */
WK_NODISCARD wk_error *wk_source_decode(const char *path, wk_str bytes, wk_arena *arena,
                                        wk_source *out);

/* From 1. */
size_t wk_source_line_number(const wk_source *source, size_t offset);

/* Adds PATH:LINE:COLUMN. Both count from 1, and columns count characters. */
void wk_source_add_position(const wk_source *source, size_t offset, wk_buf *out);

/* Adds two lines, each after a line end: the line at offset, cut if it is long, and a caret. */
void wk_source_add_excerpt(const wk_source *source, size_t offset, wk_buf *out);

/* False for a character that a terminal would obey, and for WK_NOT_UTF8. */
bool wk_is_harmless(uint32_t c);

/* Adds text with '?' for each character that a terminal would obey and each byte not UTF-8. */
void wk_add_harmless(wk_str text, wk_buf *out);

/* Frees message and returns it as an error. */
WK_NODISCARD wk_error *wk_error_from_buf(wk_code code, wk_buf *message);

/* code_point is at most 0x10FFFF. */
void wk_add_utf8(uint32_t code_point, wk_buf *out);

/* Returns the code point that text starts with and its length. A byte that is not UTF-8 gives
 * WK_NOT_UTF8 and 1. text is not empty. */
#define WK_NOT_UTF8 UINT32_MAX
uint32_t wk_first_code_point(wk_str text, size_t *length);

/* The code point of a UTF-16 surrogate pair, or 0 if the two are not one. */
uint32_t wk_join_surrogates(uint32_t high, uint32_t low);
