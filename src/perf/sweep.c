/* sweep.c: see sweep.h. */
#include "perf/sweep.h"

#include "base/clock.h"

#include <math.h>

#define JUDGED 3 /* the last windows, which decide */

/* A window in which the requests that wait grew by this share of those sent, or of its time. */
#define OVERLOAD 0.05

typedef struct {
    const wk_perf_settings *settings;
    size_t part_count;
    const wk_perf_meter *meter;
    wk_arena *arena;
    wk_perf_results *results;
    wk_perf_window windows[JUDGED]; /* a ring */
    wk_perf_window merged;
} sweep;

static bool agree(const wk_perf_settings *settings, const double *values)
{
    double least = INFINITY;
    double most = 0;
    double mean = 0;
    for (size_t i = 0; i < JUDGED; i++) {
        least = fmin(least, values[i]);
        most = fmax(most, values[i]);
        mean += values[i] / JUDGED;
    }
    double tolerance = settings->tolerance + 1e-9; /* so that rounding does not decide */
    if (settings->current_style)
        return least > 0 && most <= least * (1 + tolerance);
    return least > 0 && least >= mean * (1 - tolerance) && most <= mean * (1 + tolerance);
}

static bool is_over_limit(const wk_perf_settings *settings, const wk_perf_result *result)
{
    return settings->latency_limit_ms && result->judged_ns >= settings->latency_limit_ms * WK_MS;
}

static bool is_falling_behind(const wk_tally *tally)
{
    return (double)tally->started > (double)tally->count * (1 + OVERLOAD) + 2 ||
           (double)tally->slipped_ns > (double)tally->duration_ns * OVERLOAD;
}

/* WK_PERF_UNSTABLE asks for another window. */
static wk_perf_verdict judge(const sweep *s)
{
    double throughputs[JUDGED];
    double latencies[JUDGED];
    bool over_limit = true;
    bool overloaded = s->settings->mode != WK_PERF_CONCURRENCY;
    for (size_t i = 0; i < JUDGED; i++) {
        wk_perf_result result = wk_perf_result_of(s->settings, &s->windows[i]);
        throughputs[i] = result.throughput;
        latencies[i] = (double)result.judged_ns;
        over_limit = over_limit && is_over_limit(s->settings, &result);
        overloaded = overloaded && result.count && is_falling_behind(&s->windows[i].tally);
    }
    if (overloaded)
        return WK_PERF_OVERLOADED;
    if (agree(s->settings, throughputs) && agree(s->settings, latencies))
        return WK_PERF_STABLE;
    return over_limit ? WK_PERF_OVER_LIMIT : WK_PERF_UNSTABLE;
}

/* 1.12 reports the last window, and today's perf_analyzer the last three as one. */
static wk_error *conclude(sweep *s, unsigned trials, wk_perf_result *out)
{
    bool last_only = !s->settings->current_style && s->windows[(trials - 1) % JUDGED].tally.count;
    memset(&s->merged, 0, sizeof s->merged);
    s->merged.stats = wk_arena_array(s->arena, s->part_count, sizeof *s->merged.stats);
    if (!s->merged.stats)
        return wk_error_no_memory();
    for (unsigned i = trials - WK_MIN(trials, last_only ? 1U : JUDGED); i < trials; i++) {
        const wk_perf_window *window = &s->windows[i % JUDGED];
        wk_tally_merge(&s->merged.tally, &window->tally);
        s->merged.tally.duration_ns += window->tally.duration_ns;
        for (size_t part = 0; part < s->part_count; part++)
            for (size_t k = 0; k < WK_STAT_COUNT; k++)
                s->merged.stats[part].of[k] += window->stats[part].of[k];
    }
    *out = wk_perf_result_of(s->settings, &s->merged);
    return NULL;
}

static wk_error *record(sweep *s, double level, unsigned trials, wk_perf_verdict *verdict)
{
    wk_perf_result result;
    WK_TRY(conclude(s, trials, &result));
    if (!result.count && *verdict == WK_PERF_INTERRUPTED)
        return NULL;
    if (!result.count)
        return wk_errorf(WK_UNAVAILABLE,
                         "No valid requests recorded within time interval: none ended in the last "
                         "%.3g s. Please use a larger time window (--measurement-interval)",
                         result.seconds);
    if (*verdict <= WK_PERF_OVER_LIMIT && is_over_limit(s->settings, &result))
        *verdict = WK_PERF_OVER_LIMIT;
    result.level = level;
    result.verdict = *verdict;
    wk_perf_results *results = s->results;
    wk_perf_result *items = wk_arena_make_room(s->arena, results->items, sizeof *items,
                                               results->count, &results->capacity);
    if (!items)
        return wk_error_no_memory();
    results->items = items;
    items[results->count++] = result;
    s->meter->finish(s->meter->context, &result);
    return NULL;
}

static wk_error *measure_level(sweep *s, double level, bool *passed)
{
    const wk_perf_meter *meter = s->meter;
    *passed = false;
    WK_TRY(meter->begin(meter->context, level));
    wk_perf_verdict verdict = WK_PERF_UNSTABLE;
    unsigned trials = 0;
    while (verdict == WK_PERF_UNSTABLE && trials < s->settings->max_trials) {
        wk_error *err = meter->measure(meter->context, trials + 1, &s->windows[trials % JUDGED]);
        if (err && err->code == WK_CANCELLED && trials)
            wk_error_free(record(s, level, trials, &(wk_perf_verdict){WK_PERF_INTERRUPTED}));
        WK_TRY(err);
        if (++trials >= JUDGED)
            verdict = judge(s);
    }
    WK_TRY(record(s, level, trials, &verdict));
    *passed = verdict == WK_PERF_STABLE;
    return NULL;
}

static wk_error *step_up(sweep *s)
{
    const wk_perf_settings *settings = s->settings;
    double most =
        settings->mode == WK_PERF_CONCURRENCY ? WK_PERF_MAX_CONCURRENCY : WK_PERF_MAX_RATE;
    double end = (settings->end > 0 ? settings->end : most) + settings->step * 1e-9;
    bool passed = true;
    for (uint64_t i = 0; passed; i++) {
        double level = settings->start + (double)i * settings->step;
        if (i && level > end)
            break;
        WK_TRY(measure_level(s, level, &passed));
    }
    return NULL;
}

static wk_error *bisect(sweep *s)
{
    double low = s->settings->start;
    double high = s->settings->end;
    bool passed;
    WK_TRY(measure_level(s, low, &passed));
    if (!passed || high <= low)
        return NULL;
    WK_TRY(measure_level(s, high, &passed));
    if (passed)
        return NULL;
    while (high - low > s->settings->step) {
        double middle = (low + high) / 2;
        if (s->settings->mode == WK_PERF_CONCURRENCY)
            middle = floor(middle);
        WK_TRY(measure_level(s, middle, &passed));
        *(passed ? &low : &high) = middle;
    }
    return NULL;
}

wk_error *wk_perf_sweep(const wk_perf_settings *settings, size_t part_count,
                        const wk_perf_meter *meter, wk_arena *arena, wk_perf_results *out)
{
    sweep *s = wk_arena_array(arena, 1, sizeof *s);
    wk_perf_stats *stats = wk_arena_array(arena, JUDGED * part_count, sizeof *stats);
    if (!s || !stats)
        return wk_error_no_memory();
    s->settings = settings;
    s->part_count = part_count;
    s->meter = meter;
    s->arena = arena;
    s->results = out;
    for (size_t i = 0; i < JUDGED; i++)
        s->windows[i].stats = stats + i * part_count;
    return settings->binary_search ? bisect(s) : step_up(s);
}
