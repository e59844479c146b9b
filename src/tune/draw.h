/* draw.h: the trade-off of throughput against latency, for a terminal and as an SVG file. */
#pragma once

#include "base/buf.h"
#include "tune/search.h"

typedef struct {
    const wk_tune_outcome *outcome;
    uint64_t goal_ns;
    const char *model;
    const char *labels[WK_TUNE_MAX_TRIALS]; /* what each trial's knobs are, in any bytes */
} wk_tune_picture;

/* Lines of 80 columns at most, of numbers and fixed words. */
void wk_tune_draw_text(const wk_tune_picture *picture, bool has_colours, wk_buf *out);

void wk_tune_draw_svg(const wk_tune_picture *picture, wk_buf *out);
