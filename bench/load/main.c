/* main.c: reads the plan of a load on a loopback port, runs it, and prints a JSON summary. */
#include "load.h"

#include "base/clock.h"
#include "base/file.h"

#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

#define USAGE                                                                                      \
    "usage: load [--awake] [--cooldown-ms=N] [--calls=N | --rate=N [--goal-us=N]]\n"               \
    "            http|grpc PORT CONNECTIONS STREAMS WARMUP_MS MEASURE_MS REQUEST REPLY..."

enum {
    MAX_MS = 600000,
    MAX_RATE = 1000000,
    MAX_CALLS = 100000000
};

static wk_error *read_number(wk_str text, uint64_t max, uint64_t *value)
{
    if (wk_str_to_u64(text, value) && *value >= 1 && *value <= max)
        return NULL;
    return wk_errorf(WK_INVALID_ARG, "expected 1 to %" PRIu64 ", got '%.*s'\n" USAGE, max,
                     WK_STR_ARG(text));
}

static wk_error *read_option(plan *asked, wk_str text)
{
    const struct {
        const char *name;
        uint64_t *value, max;
    } options[] = {
        {"--awake", &asked->stays_awake, 1},
        {"--cooldown-ms", &asked->cooldown_ms, MAX_MS},
        {"--calls", &asked->calls, MAX_CALLS},
        {"--rate", &asked->rate, MAX_RATE},
        {"--goal-us", &asked->goal_us, MAX_MS * 1000ULL},
    };
    wk_str name = wk_str_cut(&text, '=');
    for (size_t i = 0; i < WK_COUNT_OF(options); i++)
        if (wk_str_eq(name, wk_str_of(options[i].name)))
            return read_number(options[i].max == 1 && !text.len ? WK_STR("1") : text,
                               options[i].max, options[i].value);
    return wk_errorf(WK_INVALID_ARG, "there is no option %.*s\n" USAGE, WK_STR_ARG(name));
}

static wk_error *read_exchanges(plan *asked, size_t count, char **paths)
{
    asked->exchanges = calloc(count / 2, sizeof *asked->exchanges);
    if (!asked->exchanges)
        return wk_error_no_memory();
    for (size_t i = 0; i < count; i += 2) {
        exchange *next = &asked->exchanges[asked->exchange_count++];
        next->file = open(paths[i], O_RDONLY);
        if (next->file < 0)
            return system_error(paths[i]);
        WK_TRY(wk_file_read(paths[i], LOAD_MAX_FILE, &next->request));
        WK_TRY(wk_file_read(paths[i + 1], LOAD_MAX_FILE, &next->reply));
    }
    return NULL;
}

static wk_error *read_plan(plan *asked, size_t count, char **words)
{
    enum {
        FIRST_FILE = 6
    };
    for (; count && words[0][0] == '-'; count--, words++)
        WK_TRY(read_option(asked, wk_str_of(words[0])));
    static const protocol *const protocols[] = {&http_protocol, &grpc_protocol};
    for (size_t i = 0; count > FIRST_FILE && i < WK_COUNT_OF(protocols); i++)
        if (strcmp(words[0], protocols[i]->name) == 0)
            asked->protocol = protocols[i];
    if (!asked->protocol || count % 2 || (asked->calls && asked->rate))
        return wk_errorf(WK_INVALID_ARG, USAGE);
    if (asked->goal_us && (!asked->rate || asked->protocol != &http_protocol))
        return wk_errorf(WK_INVALID_ARG, "--goal-us needs --rate and http");

    const struct {
        uint64_t *value, max;
    } numbers[] = {
        {&asked->port, UINT16_MAX},
        {&asked->connections, LOAD_MAX_CONNECTIONS},
        {&asked->streams, asked->protocol->max_streams},
        {&asked->warmup_ms, MAX_MS},
        {&asked->measure_ms, MAX_MS},
    };
    for (size_t i = 0; i < WK_COUNT_OF(numbers); i++)
        WK_TRY(read_number(wk_str_of(words[1 + i]), numbers[i].max, numbers[i].value));
    return read_exchanges(asked, count - FIRST_FILE, words + FIRST_FILE);
}

static int ascending(const void *a, const void *b)
{
    uint64_t x = *(const uint64_t *)a;
    uint64_t y = *(const uint64_t *)b;
    return (x > y) - (x < y);
}

/* Sorts them. 0 if there are none. */
static uint64_t percentile(wk_buf *times, size_t percent)
{
    uint64_t *values = (void *)times->ptr;
    size_t count = times->len / sizeof *values;
    if (!count)
        return 0;
    qsort(values, count, sizeof *values, ascending);
    return values[count * percent / 100];
}

static wk_error *run_and_report(const plan *asked, tally *seen)
{
    uint64_t start_ns = wk_now_ns();
    clock_t used = clock();
    WK_TRY(load_run(asked, seen));
    double busy =
        1e9 * (double)(clock() - used) / CLOCKS_PER_SEC / (double)(wk_now_ns() - start_ns);
    if (seen->latencies_ns.failed || seen->lags_ns.failed)
        return wk_error_no_memory();
    printf("{\"calls\":%zu,\"refused\":%zu,\"timely\":%zu,\"elapsed_ns\":%" PRIu64
           ",\"p50_ns\":%" PRIu64 ",\"p99_ns\":%" PRIu64 ",\"lag_p99_ns\":%" PRIu64
           ",\"busy\":%.3f}\n",
           seen->latencies_ns.len / sizeof(uint64_t), seen->refused, seen->timely, seen->elapsed_ns,
           percentile(&seen->latencies_ns, 50), percentile(&seen->latencies_ns, 99),
           percentile(&seen->lags_ns, 99), busy);
    return NULL;
}

int main(int count, char **arguments)
{
    (void)signal(SIGPIPE, SIG_IGN);
    plan asked = {0};
    tally seen = {0};
    wk_error *err = read_plan(&asked, (size_t)count - 1, arguments + 1);
    if (!err)
        err = run_and_report(&asked, &seen);
    for (exchange *next = asked.exchanges; asked.exchange_count--; next++) {
        if (next->file >= 0)
            close(next->file);
        wk_buf_fini(&next->request);
        wk_buf_fini(&next->reply);
    }
    free(asked.exchanges);
    wk_buf_fini(&seen.latencies_ns);
    wk_buf_fini(&seen.lags_ns);
    if (!err)
        return EXIT_SUCCESS;
    (void)fprintf(stderr, "%s\n", err->message);
    wk_error_free(err);
    return EXIT_FAILURE;
}
