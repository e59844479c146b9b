/* schedule.h: when each request of a rate is due. It depends on no clock, so a late request does
 * not move those after it. */
#pragma once

#include "perf/settings.h"

typedef struct {
    const wk_perf_settings *settings;
    double gap_ns;
    double due_ns; /* since the level began */
    size_t position;
    uint64_t random;
} wk_schedule;

/* Its first request is due at 0. Two schedules of one rate are the same. */
wk_schedule wk_schedule_start(const wk_perf_settings *settings, double rate);
void wk_schedule_advance(wk_schedule *schedule, unsigned requests);

/* Reads a file with microseconds on each line, and makes the settings' one level of them. */
WK_NODISCARD wk_error *wk_schedule_read_intervals(const char *path, wk_arena *arena,
                                                  wk_perf_settings *settings);
