/* tune_options.c: the command line of `whelk tune`. */
#include "base/clock.h"
#include "cli/input_flags.h"
#include "cli/settings_table.h"
#include "cli/tune.h"

#include <math.h>

#define STRING_LENGTH 128

enum {
    GOAL,
    BUDGET,
    WRITE,
    CHART,
    REQUESTS_HEADING,
    SHAPE,
    INPUT_DATA,
    BATCH_SIZE,
    SEARCH_HEADING,
    TOLERANCE,
    MAX_CONFIGS,
    WINDOW,
    VERBOSE,
    HELP,
    SERVER_HEADING,
    OWN_COUNT,
};

static const wk_flag own_flags[OWN_COUNT] = {
    [GOAL] = {"latency-goal-ms", WK_FLAG_TEXT, "MS",
              .help = "The p99 latency to stay within. By default the config's "
                      "whelk.latency_goal_ms; with neither, only throughput counts.",
              .letter = 'l'},
    [BUDGET] = {"time-budget-secs", WK_FLAG_INTEGER, "SECONDS", "120", .min = 1,
                .help = "The most that the whole run takes, with its loads.", .letter = 't'},
    [WRITE] = {"write", WK_FLAG_SWITCH,
               .help = "Replace config.pbtxt if a better config is confirmed. Its comments stay, "
                       "and the old file is kept as config.pbtxt.bak."},
    [CHART] = {"chart", WK_FLAG_TEXT, "FILE.svg", .help = "Draw the trade-off in this file too."},
    [REQUESTS_HEADING] = {"Requests", WK_FLAG_HEADING},
    [SHAPE] = {"shape", WK_FLAG_TEXT, "NAME:1,2,3",
               .help = "An input's shape, without the batch dimension. May be repeated."},
    [INPUT_DATA] = {"input-data", WK_FLAG_TEXT, "random|zero|PATH", "random",
                    .help = "As for whelk perf: a folder with a file for each input, or a JSON "
                            "file; repeat it for more JSON files."},
    [BATCH_SIZE] = {"batch-size", WK_FLAG_INTEGER, "ROWS", "1", .min = 1, .max = 65536,
                    .help = "The rows in each request.", .letter = 'b'},
    [SEARCH_HEADING] = {"The search", WK_FLAG_HEADING},
    [TOLERANCE] = {"tolerance", WK_FLAG_TEXT, "SHARE", "0.001",
                   .help = "By how much a real number in an output may differ, for its size."},
    [MAX_CONFIGS] = {"max-configs", WK_FLAG_INTEGER, .initial = "200", .min = 1,
                     .max = WK_TUNE_MAX_TRIALS,
                     .help = "The most configs to try, with the present one."},
    [WINDOW] = {"window-ms", WK_FLAG_INTEGER, "MS", .min = 1,
                .help = "The length of one measurement. By default it suits the budget."},
    [VERBOSE] = {"verbose", WK_FLAG_SWITCH, .help = "Show the server's log.", .letter = 'v'},
    [HELP] = {"help", WK_FLAG_SWITCH, .help = "Print this.", .letter = 'h'},
    [SERVER_HEADING] = {"As for whelk serve", WK_FLAG_HEADING},
};

/* Those of serve's that bear on how one model loads and runs. */
static const char *const server_flags[] = {
    "backend-directory",
    "backend-config",
    "repoagent-directory",
    "model-config-name",
    "disable-auto-complete-config",
    "load-model",
    "host-policy",
    "require-gpu",
};

typedef struct {
    wk_flag rows[OWN_COUNT + WK_COUNT_OF(server_flags)];
    wk_flag_table table;
} all_flags;

static void gather(all_flags *all)
{
    memcpy(all->rows, own_flags, sizeof own_flags);
    all->table = (wk_flag_table){all->rows, sizeof all->rows[0], OWN_COUNT};
    const wk_setting *rows = wk_settings_table.rows;
    for (size_t i = 0; i < WK_COUNT_OF(server_flags); i++) {
        for (const wk_setting *row = rows; row < rows + wk_settings_table.count; row++) {
            if (strcmp(row->flag.name, server_flags[i]) != 0)
                continue;
            wk_flag *flag = &all->rows[all->table.count++];
            *flag = row->flag;
            if (strcmp(flag->name, "load-model") == 0)
                flag->help = "Another model of the repository, which this one calls. Repeatable.";
        }
    }
}

static wk_error *read_real(const wk_command_line *line, size_t row, double least, double most,
                           double *out)
{
    const char *text = line->values[row].text;
    char *end;
    *out = strtod(text, &end);
    if (end > text && !*end && *out >= least && *out <= most)
        return NULL;
    return wk_errorf(WK_INVALID_ARG, "--%s: expected a number from %g to %.0f, got '%s'",
                     own_flags[row].name, least, most, text);
}

static wk_error *read_data(const wk_command_line *line, wk_arena *arena, wk_perf_settings *out)
{
    out->batch_size = (uint32_t)line->values[BATCH_SIZE].number;
    out->string_length = STRING_LENGTH;
    return wk_input_flags_read(line, (wk_input_rows){SHAPE, INPUT_DATA, INPUT_DATA}, arena, out);
}

#define ADDED_FLAGS 5 /* by wk_tune_options_for_server, with the NULL */

static wk_error *read_server_flags(const wk_command_line *line, const all_flags *all,
                                   wk_arena *arena, wk_tune_options *out)
{
    out->server_flags =
        (char **)wk_arena_array(arena, line->use_count + ADDED_FLAGS, sizeof *out->server_flags);
    if (!out->server_flags)
        return wk_error_no_memory();
    for (const wk_flag_use *use = line->uses; use < line->uses + line->use_count; use++) {
        if (use->row < OWN_COUNT)
            continue;
        const wk_flag *flag = &all->rows[use->row];
        const char *value = flag->kind == WK_FLAG_TEXT ? use->value.text
                            : use->value.number        ? "true"
                                                       : "false";
        char *word = wk_arena_textf(arena, "--%s=%s", flag->name, value);
        if (!word)
            return wk_error_no_memory();
        out->server_flags[out->server_flag_count++] = word;
        if (strcmp(flag->name, "model-config-name") == 0)
            out->config_name = value;
    }
    return NULL;
}

wk_error *wk_tune_options_parse(char **argv, wk_arena *arena, wk_tune_options *out)
{
    all_flags all;
    wk_command_line line;
    gather(&all);
    *out = (wk_tune_options){0};
    WK_TRY(wk_flag_read_all(&all.table, argv + 1, arena, &line));
    const wk_flag_value *values = line.values;
    out->help = values[HELP].number;
    if (out->help)
        return NULL;
    if (line.word_count != 1)
        return wk_errorf(WK_INVALID_ARG, "name one model's folder or file: whelk tune models/NAME");
    out->path = line.words[0];
    out->writes = values[WRITE].number;
    out->verbose = values[VERBOSE].number;
    out->chart_path = values[CHART].text;
    if (out->chart_path && !wk_str_ends(wk_str_of(out->chart_path), WK_STR(".svg")))
        return wk_errorf(WK_INVALID_ARG, "--chart: expected a name that ends in .svg, got '%s'",
                         out->chart_path);

    double goal_ms = 0;
    if (values[GOAL].text)
        WK_TRY(read_real(&line, GOAL, 0.001, 3600000, &goal_ms));
    out->wishes = (wk_tune_wishes){.goal_ns = (uint64_t)llround(goal_ms * WK_MS),
                                   .budget_ns = (uint64_t)values[BUDGET].number * WK_SECOND,
                                   .window_ns = (uint64_t)values[WINDOW].number * WK_MS,
                                   .max_trials = (uint32_t)values[MAX_CONFIGS].number};
    WK_TRY(read_real(&line, TOLERANCE, 0, 1000, &out->tolerance));
    WK_TRY(read_data(&line, arena, &out->data));
    return read_server_flags(&line, &all, arena, out);
}

wk_error *wk_tune_options_for_server(wk_tune_options *options, const wk_subject *subject,
                                     wk_settings *out)
{
    const char *added[ADDED_FLAGS] = {"--model-control-mode=explicit",
                                      options->verbose ? "--log-info=true" : "--log-info=false",
                                      "--", subject->source};
    for (size_t i = 0; i < ADDED_FLAGS; i++)
        options->server_flags[options->server_flag_count + i] = (char *)added[i];
    WK_TRY(wk_settings_parse(out, options->server_flags, false));
    return wk_api(TRITONSERVER_ServerOptionsSetMetrics(out->options, false));
}

void wk_tune_options_describe(FILE *out)
{
    all_flags all;
    gather(&all);
    fputs("Usage: whelk tune MODEL_FOLDER|MODEL.onnx [OPTION...]\n"
          "Tries engines, instances, threads and batching on this machine, and prints the\n"
          "config with the highest throughput within a latency goal. Outputs must agree\n"
          "with the present config's. It changes no file unless asked. Ctrl-C gives the\n"
          "best so far. Exits with 2 if the printed config misses the goal.\n\n"
          "Examples:\n"
          "  whelk tune model.onnx --time-budget-secs 20\n"
          "  whelk tune models/resnet --latency-goal-ms 100 --chart resnet.svg --write\n\n"
          "Options:\n",
          out);
    wk_flag_describe_all(out, &all.table);
}
