/* climb.h: finds how much one loaded config can serve within the goal, by varying the number of
 * requests in flight. */
#pragma once

#include "tune/meter.h"

/* One point for each level, rising: the geometric mean of what was measured there. */
typedef struct {
    struct {
        wk_tune_point point;
        unsigned weight;
    } levels[32];

    size_t count;
} wk_tune_curve;

void wk_tune_curve_put(wk_tune_curve *curve, const wk_tune_point *point);

/* goal_ns is a p99, or 0 for none. */
bool wk_tune_meets(const wk_tune_point *point, uint64_t goal_ns);

/* By how much a is better than b, as the logarithm of a ratio: that of their throughputs if both
 * meet the goal, or else that of their latencies. */
double wk_tune_advantage(const wk_tune_point *a, const wk_tune_point *b, uint64_t goal_ns);

typedef struct {
    const wk_tune_meter *meter;
    unsigned slot;
    wk_tune_window window; /* with the level to start at */
    uint32_t capacity;     /* below this level, one step without gain does not end the climb */
    uint64_t goal_ns;
    uint64_t deadline_ns;
} wk_tune_climb;

/* *best is the point of the highest throughput within the goal, or else that of one request at a
 * time. After an error it is the best so far. */
WK_NODISCARD wk_error *wk_tune_climb_run(const wk_tune_climb *climb, wk_tune_curve *curve,
                                         wk_tune_point *best);
