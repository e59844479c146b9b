/* shape.h: the value of --shape. */
#pragma once

#include "perf/settings.h"

/* Reads NAME:SIZE,SIZE... *out lives in arena. */
WK_NODISCARD wk_error *wk_perf_shape_parse(const char *text, wk_arena *arena, wk_perf_shape *out);
