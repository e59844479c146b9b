/* png_plain.h: what png.c and png_plain.c share. */
#pragma once

#include "image/pixels.h"

/* A chunk's length, name and checksum. */
#define WK_PNG_FRAME_SIZE ((size_t)12)

/* Compressed bytes that rows may take beyond twice their own size. */
#define WK_PNG_SLACK ((size_t)128 << 10)

/* Gives row y to the resizer, if it wants it. A pixel has `stored` samples: grey or RGB, each with
 * or without alpha. */
void wk_png_offer_row(const uint8_t *row, uint32_t y, uint32_t stored, bool drops_alpha,
                      wk_resizer *out);

/* Feeds a resizer that has been started. `chunks` runs from the first IDAT to the file's end.
 * *is_done is false, with the resizer left anywhere, unless all of that is regular. */
WK_NODISCARD wk_error *wk_png_read_plain(wk_str chunks, uint32_t stored, bool drops_alpha,
                                         wk_resizer *out, bool *is_done);
