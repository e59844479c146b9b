/* summary.c: values below 64 have a bin each; above that, each doubling has 32 bins. */
#include "telemetry/summary.h"

#include "base/clock.h"

#include <math.h>
#include <string.h>

#define WINDOW_NS (30 * WK_SECOND)
#define STEPS 32U

static size_t bin_of(uint64_t value)
{
    size_t shift = 0;
    while (value >> shift >= 2 * (uint64_t)STEPS)
        shift++;
    return WK_MIN(shift * STEPS + (size_t)(value >> shift), WK_SUMMARY_BINS - 1);
}

static double middle_of(size_t bin)
{
    size_t shift = bin < STEPS ? 0 : bin / STEPS - 1;
    uint64_t lowest = (uint64_t)(bin - shift * STEPS) << shift;
    return (double)(lowest + ((UINT64_C(1) << shift) >> 1));
}

static void advance(wk_summary *summary, uint64_t now_ns)
{
    uint64_t window = now_ns / WINDOW_NS;
    for (uint64_t i = 1; i <= 2 && summary->window + i <= window; i++)
        memset(summary->bins[(summary->window + i) % 2], 0, sizeof summary->bins[0]);
    summary->window = WK_MAX(summary->window, window);
}

void wk_summary_observe(wk_summary *summary, uint64_t value, uint64_t now_ns)
{
    advance(summary, now_ns);
    summary->bins[summary->window % 2][bin_of(value)]++;
    summary->count++;
    summary->sum += value;
}

double wk_summary_quantile(wk_summary *summary, double quantile, uint64_t now_ns)
{
    advance(summary, now_ns);
    double total = 0;
    for (size_t bin = 0; bin < WK_SUMMARY_BINS; bin++)
        total += (double)summary->bins[0][bin] + summary->bins[1][bin];
    double seen = 0;
    for (size_t bin = 0; bin < WK_SUMMARY_BINS; bin++) {
        seen += (double)summary->bins[0][bin] + summary->bins[1][bin];
        if (seen > 0 && seen >= quantile * total)
            return middle_of(bin);
    }
    return NAN;
}
