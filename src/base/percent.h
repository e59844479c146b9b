/* percent.h: the %XX escapes of URLs. */
#pragma once

#include "base/arena.h"
#include "base/buf.h"

/* Replaces *text with what it stands for, in the arena if it has escapes. A percent sign that
 * starts none stays. False only without memory. */
bool wk_percent_decode(wk_arena *arena, wk_str *text);

/* Escapes all but letters, digits, "-._~" and, in a path, slashes. */
void wk_percent_encode(wk_buf *out, wk_str text, bool is_path);
