/* perf_flags.c: perf_client's flags. They are those of Triton 1.12's, with a long name for each. */
#include "cli/perf_flags.h"

const wk_flag wk_perf_flags[OPTION_COUNT] = {
    [SERVER_HEADING] = {.name = "The server"},
    [MODEL] = {"model-name", WK_FLAG_TEXT, "NAME", .help = "The model. Required.", .letter = 'm'},
    [MODEL_VERSION] = {"model-version", WK_FLAG_INTEGER, .min = -1, .max = INT64_MAX,
                       .initial = "-1", .help = "Its version; -1 is the latest.", .letter = 'x'},
    [PROTOCOL] = WK_PROTOCOL_FLAG,
    [URL] = WK_URL_FLAG,
    [STREAMING] = {"streaming", WK_FLAG_SWITCH, .help = "Use one gRPC stream for each thread."},
    [ACCESS] = WK_ACCESS_FLAGS,
    [TIMEOUT] = WK_TIMEOUT_FLAG("300"),

    [LOAD_HEADING] = {.name = "The load"},
    [CONCURRENCY] = {"concurrency-range", WK_FLAG_TEXT, "START[:END[:STEP]]", "1",
                     .help = "Requests in flight. END 0 goes on until the latency threshold."},
    [RATE] = {"request-rate-range", WK_FLAG_TEXT, "START[:END[:STEP]]",
              .help = "Requests each second, in place of a concurrency."},
    [DISTRIBUTION] = {"request-distribution", WK_FLAG_CHOICE, "constant|poisson", "constant",
                      .help = "How the requests of a rate are spaced."},
    [INTERVALS] = {"request-intervals", WK_FLAG_TEXT, "FILE",
                   .help = "Space requests by the microseconds on each line, over and over."},
    [BINARY_SEARCH] = {"binary-search", WK_FLAG_SWITCH,
                       .help = "Halve the range, down to STEP, to find the highest level under the "
                               "latency threshold."},
    [LATENCY_LIMIT] = {"latency-threshold", WK_FLAG_INTEGER, "MSEC", "0",
                       .help = "End the sweep at this latency; 0 is never.", .letter = 'l'},
    [MAX_THREADS] = {"max-threads", WK_FLAG_INTEGER, .min = 1,
                     .help = "Threads that send, each on many connections. By default a quarter of "
                             "the CPUs, from 1 to 4."},
    [MAX_IN_FLIGHT] = {"max-in-flight", WK_FLAG_INTEGER, .min = 1, .max = WK_PERF_MAX_CONCURRENCY,
                       .initial = "512", .yields = true,
                       .help = "At a rate, further requests wait in the client. The wait counts as "
                               "latency."},
    [ASYNC] = {"async", WK_FLAG_SWITCH, .letter = 'a',
               .help = "At a rate, send without waiting for replies. That is the default."},
    [SYNC] = {"sync", WK_FLAG_SWITCH,
              .help = "At a rate, keep at most --max-threads requests in flight, or else 4."},
    [SEQUENCE_LENGTH] = {"sequence-length", WK_FLAG_INTEGER, .min = 1,
                         .help = "Requests in a sequence, give or take 20%. By default 20, or the "
                                 "length of its stream of JSON data."},
    [SEQUENCES] = {"num-of-sequences", WK_FLAG_INTEGER, .min = 1, .max = WK_PERF_MAX_CONCURRENCY,
                   .initial = "4", .help = "Sequences that share a rate."},

    [MEASURE_HEADING] = {.name = "The measurement"},
    [WINDOW] = {"measurement-interval", WK_FLAG_INTEGER, "MSEC", "5000", .min = 1,
                .help = "The length of a window.", .letter = 'p'},
    [STABILITY] = {"stability-percentage", WK_FLAG_TEXT, "PERCENT", "10", .letter = 's',
                   .help = "How closely three windows in a row must agree."},
    [MAX_TRIALS] = {"max-trials", WK_FLAG_INTEGER, .min = 1, .initial = "10",
                    .help = "The most windows for a level.", .letter = 'r'},
    [PERCENTILE] = {"percentile", WK_FLAG_INTEGER, .min = -1, .max = 99,
                    .help = "Judge by this percentile of latency, and not by the mean."},

    [DATA_HEADING] = {.name = "The data"},
    [BATCH_SIZE] = {"batch-size", WK_FLAG_INTEGER, .min = 1, .initial = "1",
                    .help = "Items in a request.", .letter = 'b'},
    [INPUT_DATA] = {"input-data", WK_FLAG_TEXT, "random|zero|PATH", "random",
                    .help = "A folder with a file for each input, or a JSON file; repeat it for "
                            "more JSON files."},
    [SHAPE] = {"shape", WK_FLAG_TEXT, "NAME:1,2,3",
               .help = "An input's shape, without the batch dimension. May be repeated."},
    [STRING_LENGTH] = {"string-length", WK_FLAG_INTEGER, .initial = "128",
                       .help = "The length of random strings."},
    [STRING_DATA] = {"string-data", WK_FLAG_TEXT, .help = "Send this in place of random strings."},
    [SHARED_MEMORY] = {"shared-memory", WK_FLAG_CHOICE, "none|system|cuda", "none",
                       .help = "Pass tensors in shared memory; cuda is on GPU 0."},
    [OUTPUT_ROOM] = {"output-shared-memory-size", WK_FLAG_INTEGER, "BYTES", "102400", .min = 1,
                     .help = "Room there for each output whose size is not fixed."},

    [REPORT_HEADING] = {.name = "The report"},
    [CSV] = {"latency-report-file", WK_FLAG_TEXT, "FILE", .letter = 'f', .yields = true,
             .help = "Write the results as CSV, and beside it a page with charts."},
    [HTML] = {"html", WK_FLAG_TEXT, "FILE", .help = "Write that page here, also without -f."},
    [NO_HTML] = {"no-html", WK_FLAG_SWITCH, .help = "Write no page."},
    [STYLE] = {"output-style", WK_FLAG_CHOICE, "1.12|current", .yields = true,
               .help = "Follow this release of Triton's client in lines, columns and the stability "
                       "rule. By default 1.12 for perf_client, and current for whelk perf."},
    [VERBOSE] = {"verbose", WK_FLAG_SWITCH, .help = "Print each window.", .letter = 'v'},
    [HELP] = {"help", WK_FLAG_SWITCH, .help = "Print this.", .letter = 'h'},

    [OLD_HEADING] = {.name = "Older forms"},
    [OLD_START] = {"first-concurrency", WK_FLAG_INTEGER, .min = 1, .max = WK_PERF_MAX_CONCURRENCY,
                   .initial = "1", .help = "START.", .letter = 't'},
    [OLD_SWEEP] = {"dynamic-concurrency", WK_FLAG_SWITCH, .help = "Sweep from -t to -c.",
                   .letter = 'd', .yields = true},
    [OLD_END] = {"last-concurrency", WK_FLAG_INTEGER, .max = WK_PERF_MAX_CONCURRENCY,
                 .initial = "0", .help = "END.", .letter = 'c', .yields = true},
    [OLD_ZERO] = {"zero-input", WK_FLAG_SWITCH, .help = "--input-data zero.", .letter = 'z'},
    [OLD_FOLDER] = {"data-directory", WK_FLAG_TEXT, "PATH", .help = "--input-data PATH."},
};

const wk_flag_table wk_perf_flag_table = {wk_perf_flags, sizeof wk_perf_flags[0], OPTION_COUNT};

bool wk_perf_given(const wk_command_line *line, wk_perf_flag id)
{
    for (size_t i = 0; i < line->use_count; i++)
        if (line->uses[i].row == id)
            return wk_perf_flags[id].kind != WK_FLAG_SWITCH || line->values[id].number;
    return false;
}

void wk_perf_options_describe(FILE *out, const char *command)
{
    fprintf(out,
            "Usage: %s -m MODEL [OPTION...]\n"
            "Measures a model's throughput and latency on a whelk or Triton server.\n\n"
            "Examples:\n"
            "  %s -m resnet --concurrency-range 1:4 -f perf.csv\n"
            "  %s -m resnet -i grpc --request-rate-range 5 --percentile 99\n",
            command, command, command);
    wk_flag_describe_all(out, &wk_perf_flag_table);
}
