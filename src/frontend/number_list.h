/* number_list.h: writes a numeric tensor as JSON, in a portable and a vector version. Each number
 * is written as number_print.h says, and followed by a comma. Each function returns the end of its
 * text, and needs WK_PRINT_ROOM bytes beyond that. data is aligned for its type. Thread: any. */
#pragma once

#include "base/element.h"
#include "frontend/number_print.h"

/* Uses the best version for this processor. All versions give the same text. */
char *wk_put_list(char *out, wk_type type, const void *data, uint64_t count);

/* The second needs wk_lanes_usable(). */
char *wk_put_list_portable(char *out, wk_type type, const void *data, uint64_t count);
char *wk_put_list_vector(char *out, wk_type type, const void *data, uint64_t count);
