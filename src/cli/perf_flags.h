/* perf_flags.h: the rows of perf_client's flags. Private to the files that read them. */
#pragma once

#include "cli/perf.h"
#include "cli/remote.h"

typedef enum {
    SERVER_HEADING,
    MODEL,
    MODEL_VERSION,
    PROTOCOL,
    URL,
    STREAMING,
    ACCESS,
    ACCESS_END = ACCESS + WK_ACCESS_FLAG_COUNT - 1,
    TIMEOUT,
    LOAD_HEADING,
    CONCURRENCY,
    RATE,
    DISTRIBUTION,
    INTERVALS,
    BINARY_SEARCH,
    LATENCY_LIMIT,
    MAX_THREADS,
    MAX_IN_FLIGHT,
    ASYNC,
    SYNC,
    SEQUENCE_LENGTH,
    SEQUENCES,
    MEASURE_HEADING,
    WINDOW,
    STABILITY,
    MAX_TRIALS,
    PERCENTILE,
    DATA_HEADING,
    BATCH_SIZE,
    INPUT_DATA,
    SHAPE,
    STRING_LENGTH,
    STRING_DATA,
    SHARED_MEMORY,
    OUTPUT_ROOM,
    REPORT_HEADING,
    CSV,
    HTML,
    NO_HTML,
    STYLE,
    VERBOSE,
    HELP,
    OLD_HEADING,
    OLD_START,
    OLD_SWEEP,
    OLD_END,
    OLD_ZERO,
    OLD_FOLDER,
    OPTION_COUNT,
} wk_perf_flag;

extern const wk_flag wk_perf_flags[OPTION_COUNT];
extern const wk_flag_table wk_perf_flag_table;

/* Whether the user wrote the flag; for a switch, whether it is on. */
bool wk_perf_given(const wk_command_line *line, wk_perf_flag id);
