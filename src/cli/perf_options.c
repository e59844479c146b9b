/* perf_options.c: turns perf_client's command line into settings, before any server is asked. */
#include "base/clock.h"
#include "cli/input_flags.h"
#include "cli/perf_flags.h"
#include "cli/remote.h"
#include "perf/schedule.h"

#include <math.h>

#define CALLS_PER_CONNECTION 16 /* a server may give each connection one thread */
#define SMALLEST_RATE 1e-3

static wk_error *refuse(const char *why)
{
    return wk_errorf(WK_INVALID_ARG, "%s", why);
}

/* Moves *text past a number that is finite and not negative. */
static bool take_number(const char **text, double *out)
{
    char *end;
    *out = strtod(*text, &end);
    bool found = end != *text && isfinite(*out) && *out >= 0;
    *text = end;
    return found;
}

static wk_error *read_range(const wk_command_line *line, wk_perf_flag id, wk_perf_settings *out)
{
    bool whole = id == CONCURRENCY;
    double least = whole ? 1 : SMALLEST_RATE;
    double most = whole ? WK_PERF_MAX_CONCURRENCY : WK_PERF_MAX_RATE;
    double *const parts[] = {&out->start, &out->end, &out->step};
    const char *text = line->values[id].text;
    for (size_t i = 0; i < WK_COUNT_OF(parts) && take_number(&text, parts[i]); i++) {
        double value = *parts[i];
        if ((whole && value != floor(value)) || value > most ||
            (value < least && (i != 1 || value > 0)))
            break;
        if (!*text)
            return NULL;
        if (*text++ != ':')
            break;
    }
    return wk_errorf(WK_INVALID_ARG,
                     "--%s: expected START[:END[:STEP]], %snumbers from %g to %.0f or an END of 0, "
                     "got '%s'",
                     wk_perf_flags[id].name, whole ? "whole " : "", least, most,
                     line->values[id].text);
}

static wk_error *read_load(const wk_command_line *line, wk_arena *arena, wk_perf_settings *out)
{
    const wk_flag_value *values = line->values;
    bool old = wk_perf_given(line, OLD_START) || wk_perf_given(line, OLD_SWEEP) ||
               wk_perf_given(line, OLD_END);
    if (old + wk_perf_given(line, CONCURRENCY) + wk_perf_given(line, RATE) +
            wk_perf_given(line, INTERVALS) >
        1)
        return refuse("choose one of --concurrency-range, --request-rate-range, "
                      "--request-intervals, and the older -t, -d and -c");
    if (wk_perf_given(line, ASYNC) && wk_perf_given(line, SYNC))
        return refuse("--async and --sync exclude each other");
    out->start = out->end = out->step = 1;
    if (wk_perf_given(line, INTERVALS))
        return wk_error_wrap(wk_schedule_read_intervals(values[INTERVALS].text, arena, out),
                             "--request-intervals");
    out->mode = wk_perf_given(line, RATE) ? WK_PERF_RATE : WK_PERF_CONCURRENCY;
    WK_TRY(read_range(line, wk_perf_given(line, RATE) ? RATE : CONCURRENCY, out));
    if (old)
        out->start = (double)values[OLD_START].number;
    if (wk_perf_given(line, OLD_SWEEP))
        out->end = (double)values[OLD_END].number;
    out->binary_search = values[BINARY_SEARCH].number;
    if (out->end == 0 && !out->latency_limit_ms)
        return refuse("a range whose END is 0 ends only at a latency threshold; give one with -l");
    if (out->binary_search && (out->end < out->start || !out->latency_limit_ms))
        return refuse("--binary-search needs a range with an END, at least its START, and a "
                      "latency threshold (-l)");
    return NULL;
}

static wk_error *read_data(const wk_command_line *line, wk_arena *arena, wk_perf_settings *out)
{
    out->zero_data = wk_perf_given(line, OLD_ZERO);
    WK_TRY(wk_input_flags_read(line, (wk_input_rows){SHAPE, INPUT_DATA, OLD_FOLDER}, arena, out));
    out->batch_size = (uint32_t)line->values[BATCH_SIZE].number;
    out->string_length = (uint32_t)line->values[STRING_LENGTH].number;
    out->string_data = line->values[STRING_DATA].text;
    out->shared_memory = (wk_perf_memory)line->values[SHARED_MEMORY].number;
    out->output_room = (uint64_t)line->values[OUTPUT_ROOM].number;
    return NULL;
}

static wk_error *read_measurement(const wk_flag_value *values, wk_perf_settings *out)
{
    const char *text = values[STABILITY].text;
    if (!take_number(&text, &out->tolerance) || *text)
        return wk_errorf(WK_INVALID_ARG, "--stability-percentage: expected a number, got '%s'",
                         values[STABILITY].text);
    if (values[PERCENTILE].text && values[PERCENTILE].number == 0)
        return refuse("--percentile: expected 1 to 99, or -1 for the mean, got '0'");
    out->tolerance /= 100;
    out->percentile = (unsigned)WK_MAX(values[PERCENTILE].number, 0);
    out->window_ms = (uint32_t)values[WINDOW].number;
    out->max_trials = (uint32_t)values[MAX_TRIALS].number;
    out->latency_limit_ms = (uint32_t)values[LATENCY_LIMIT].number;
    return NULL;
}

static wk_error *read_server(const wk_command_line *line, wk_arena *arena, wk_perf_settings *out)
{
    const wk_flag_value *values = line->values;
    if (!values[MODEL].text || !values[MODEL].text[0])
        return refuse("-m flag must be specified: name the model to measure");
    if (values[STREAMING].number && !values[PROTOCOL].number)
        return refuse("streaming is only allowed with gRPC protocol: add -i grpc");
    out->model.name = values[MODEL].text;
    out->model.version = values[MODEL_VERSION].number < 0 ? NULL : values[MODEL_VERSION].text;
    out->client = (wk_client_config){
        .protocol = values[STREAMING].number ? WK_CLIENT_GRPC_STREAM
                                             : (wk_client_protocol)values[PROTOCOL].number,
        .url = values[URL].text,
        .timeout_ns = (uint64_t)values[TIMEOUT].number * WK_SECOND,
        .calls_per_connection = CALLS_PER_CONNECTION,
    };
    return wk_remote_read_access(line, ACCESS, arena, &out->client);
}

static wk_error *read_files(wk_arena *arena, wk_perf_options *out)
{
    const wk_command_line *line = &out->line;
    out->csv_path = line->values[CSV].text;
    out->html_path = line->values[HTML].text;
    if (out->html_path && wk_perf_given(line, NO_HTML))
        return refuse("--html and --no-html exclude each other");
    if (out->html_path && out->csv_path && strcmp(out->html_path, out->csv_path) == 0)
        return refuse("--html and -f name the same file");
    if (out->html_path || !out->csv_path || wk_perf_given(line, NO_HTML))
        return NULL;
    return wk_perf_files_name_page(out->csv_path, arena, &out->html_path);
}

wk_error *wk_perf_options_parse(char **argv, bool current_style, wk_arena *arena,
                                wk_perf_options *out)
{
    *out = (wk_perf_options){0};
    const wk_command_line *line = &out->line;
    WK_TRY(wk_flag_read_all(&wk_perf_flag_table, argv + 1, arena, &out->line));
    out->help = line->values[HELP].number;
    if (out->help)
        return NULL;
    if (line->word_count)
        return wk_errorf(WK_INVALID_ARG, "unexpected argument '%s'; name the model with -m",
                         line->words[0]);
    wk_perf_settings *settings = &out->settings;
    settings->poisson = line->values[DISTRIBUTION].number;
    settings->sequence_count = (uint32_t)line->values[SEQUENCES].number;
    settings->sequence_length = (uint32_t)line->values[SEQUENCE_LENGTH].number;
    settings->current_style =
        wk_perf_given(line, STYLE) ? line->values[STYLE].number : current_style;
    settings->verbose = line->values[VERBOSE].number;
    WK_TRY(read_server(line, arena, settings));
    WK_TRY(read_measurement(line->values, settings));
    WK_TRY(read_load(line, arena, settings));
    WK_TRY(read_data(line, arena, settings));
    return read_files(arena, out);
}
