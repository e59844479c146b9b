/* forecast.h: learns how long a model takes for a batch of each size, counted in bytes of input, so
 * that rows and variable shapes both count. Not thread-safe. A zeroed wk_forecast knows nothing.
 *
 * It errs towards hope, since a size that is thought too slow is not run, and so never corrected:
 * it follows a fall faster than a rise, and forgets a size that it has not seen for long. */
#pragma once

#include "base/defs.h"

#define WK_FORECAST_CLASSES 160U /* four for each power of two */

typedef struct {
    float bytes; /* these three are moving means */
    float mean_ns;
    float spread_ns;
    uint32_t samples;
    uint64_t last_run;
} wk_forecast_class;

typedef struct {
    uint64_t runs;
    wk_forecast_class classes[WK_FORECAST_CLASSES];
} wk_forecast;

typedef struct {
    uint64_t mean_ns;   /* 0 if nothing is known */
    uint64_t spread_ns; /* the mean distance from it */
} wk_estimate;

void wk_forecast_record(wk_forecast *forecast, uint64_t bytes, uint64_t duration_ns);

/* Without may_guess it is no more than the time of the next larger size that is proved, or else
 * half again that of the largest. A size is proved by several runs of a steady time. First runs are
 * slow, and the time of many models does not follow their inputs' size. */
wk_estimate wk_forecast_of(const wk_forecast *forecast, uint64_t bytes, bool may_guess);
