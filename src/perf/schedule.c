/* schedule.c: see schedule.h. */
#include "perf/schedule.h"

#include "base/clock.h"
#include "base/file.h"
#include "perf/random.h"

#include <math.h>

#define MAX_FILE_SIZE ((size_t)256 << 20)
#define MAX_INTERVAL_US UINT64_C(86400000000)

wk_schedule wk_schedule_start(const wk_perf_settings *settings, double rate)
{
    return (wk_schedule){.settings = settings, .gap_ns = (double)WK_SECOND / rate};
}

void wk_schedule_advance(wk_schedule *schedule, unsigned requests)
{
    const wk_perf_settings *settings = schedule->settings;
    while (requests--) {
        if (settings->mode == WK_PERF_INTERVALS)
            schedule->due_ns +=
                (double)settings->intervals_ns[schedule->position++ % settings->interval_count];
        else if (settings->poisson)
            schedule->due_ns -= schedule->gap_ns * log(1 - wk_random_unit(&schedule->random));
        else
            schedule->due_ns += schedule->gap_ns;
    }
}

static wk_error *parse_intervals(wk_str text, wk_arena *arena, wk_perf_settings *settings)
{
    size_t most = 1;
    for (size_t i = 0; i < text.len; i++)
        most += text.ptr[i] == '\n';
    uint64_t *intervals = wk_arena_array(arena, most, sizeof *intervals);
    if (!intervals)
        return wk_error_no_memory();
    size_t count = 0;
    double total_us = 0;
    for (size_t number = 1; text.len; number++) {
        wk_str line = wk_str_trim(wk_str_cut(&text, '\n'));
        uint64_t interval_us;
        if (!line.len)
            continue;
        if (!wk_str_to_u64(line, &interval_us) || interval_us > MAX_INTERVAL_US)
            return wk_errorf(WK_INVALID_ARG,
                             "line %zu: expected whole microseconds, a day at most, got '%.*s'",
                             number, WK_STR_ARG(line));
        intervals[count++] = interval_us * WK_US;
        total_us += (double)interval_us;
    }
    if (total_us == 0)
        return wk_errorf(WK_INVALID_ARG, "it has no interval above 0");
    settings->mode = WK_PERF_INTERVALS;
    settings->intervals_ns = intervals;
    settings->interval_count = count;
    settings->start = settings->end = settings->step = (double)count * 1e6 / total_us;
    return NULL;
}

wk_error *wk_schedule_read_intervals(const char *path, wk_arena *arena, wk_perf_settings *settings)
{
    wk_buf text = {0};
    wk_error *err = wk_file_read(path, MAX_FILE_SIZE, &text);
    if (!err)
        err = wk_error_wrap(parse_intervals(wk_buf_str(&text), arena, settings), "'%s'", path);
    wk_buf_fini(&text);
    return err;
}
