/* collector.c: see collector.h. */
#include "trace/collector.h"

#include "base/clock.h"
#include "base/proto_wire.h"
#include "net/client_channel.h"
#include "trace/otlp.h"

#include <errno.h>
#include <semaphore.h>

#define EXPORT_TIMEOUT_NS (10 * WK_SECOND)
#define MAX_QUEUE_BYTES ((size_t)64 << 20)

/* Collectors limit the size of a request, and one that is too large would lose all its spans. */
#define MAX_BATCH_BYTES ((size_t)4 << 20)

typedef struct {
    wk_sink sink;
    const wk_otel_options *options;
    wk_loops *loops;
    wk_channel *channel; /* NULL until it is needed, and after a failure */
    wk_transfer transfer;
    sem_t transferred;

    wk_buf queue; /* see wk_otlp_add_span */
    uint64_t queue_count;
    uint64_t due_ns; /* while the queue has spans */
} collector;

/* ---- One request ---- */

static void on_transferred(wk_transfer *transfer)
{
    sem_post(&WK_CONTAINER_OF(transfer, collector, transfer)->transferred);
}

static wk_error *open_channel(collector *self)
{
    if (!self->loops)
        WK_TRY(wk_loops_new(1, NULL, &self->loops));
    return wk_channel_new(wk_loops_at(self->loops, 0),
                          &(wk_channel_config){.kind = &wk_http1_channel,
                                               .url = self->options->url,
                                               .default_port = 80,
                                               .headers = self->options->headers.items,
                                               .header_count = self->options->headers.count,
                                               .timeout_ns = EXPORT_TIMEOUT_NS},
                          &self->channel);
}

/* What the channel is to add to the URL's own path. */
static wk_str path_after(const char *url)
{
    const char *scheme_end = strstr(url, "://");
    const char *path = strchr(scheme_end ? scheme_end + 3 : url, '/');
    if (!path || !path[strspn(path, "/")])
        return WK_STR("/v1/traces");
    return wk_str_ends(wk_str_of(path), WK_STR("/")) ? WK_STR("/") : WK_STR("");
}

/* Leaves the reply in the transfer. */
static wk_error *post(collector *self, wk_str head, wk_str spans)
{
    if (!self->channel)
        WK_TRY(open_channel(self));
    self->transfer =
        (wk_transfer){.path = path_after(self->options->url),
                      .pieces = (wk_str[]){head, spans},
                      .piece_count = 2,
                      .header = {WK_STR("Content-Type"), WK_STR("application/x-protobuf")},
                      .done = on_transferred};
    wk_channel_send(self->channel, &self->transfer);
    while (sem_wait(&self->transferred) != 0 && errno == EINTR) {
    }
    self->transfer.pieces = NULL;
    if (!self->transfer.error)
        return NULL;
    /* The next batch looks the host up again, in case the collector has moved. */
    wk_channel_free(self->channel);
    self->channel = NULL;
    /* The advice after a semicolon is for those who call an inference server. */
    wk_str rest = wk_str_of(self->transfer.error->message), cause = wk_str_cut(&rest, ';');
    return wk_errorf(WK_UNAVAILABLE, "%.*s", WK_STR_ARG(cause));
}

/* Lowers *lost to the number that the error is about. */
static wk_error *read_reply(const wk_transfer *transfer, uint64_t *lost)
{
    if (transfer->status / 100 != 2)
        return wk_errorf(WK_UNAVAILABLE, "the collector answered with the status %d%s",
                         transfer->status,
                         transfer->status == 404 ? ", and the usual path is /v1/traces" : "");
    wk_str reason;
    uint64_t rejected = wk_otlp_read_rejection(wk_buf_str(&transfer->reply), &reason);
    if (!rejected)
        return NULL;
    *lost = WK_MIN(*lost, rejected);
    return wk_errorf(WK_INVALID_ARG, "the collector rejected them: %.*s", WK_STR_ARG(reason));
}

/* Returns whether the collector answered at all. */
static bool export_batch(collector *self, wk_str spans, uint64_t count)
{
    wk_buf head = {0};
    wk_otlp_add_head(&head, &self->options->resource, spans.len);
    wk_error *err = head.failed ? wk_error_no_memory() : post(self, wk_buf_str(&head), spans);
    bool was_answered = !err;
    if (was_answered)
        err = read_reply(&self->transfer, &count);
    if (err)
        wk_writer_note_loss(self->sink.writer, WK_LOST_IN_DELIVERY, count,
                            wk_error_wrap(err, "%s", self->options->url));
    wk_transfer_fini(&self->transfer);
    wk_buf_fini(&head);
    return was_answered;
}

/* ---- The queue ---- */

static bool enqueue(collector *self, const wk_span *span, const wk_record *record,
                    uint64_t offset_ns)
{
    size_t before = self->queue.len;
    if (self->queue_count >= (uint64_t)self->options->bsp[WK_BSP_QUEUE_SIZE])
        return false;
    wk_otlp_add_span(&self->queue, span, &record->context, offset_ns);
    if (self->queue.failed || self->queue.len > MAX_QUEUE_BYTES) {
        self->queue.len = before;
        self->queue.failed = false;
        return false;
    }
    if (self->queue_count++ == 0)
        self->due_ns =
            wk_time_after(wk_now_ns(), (uint64_t)self->options->bsp[WK_BSP_DELAY_MS], WK_MS);
    return true;
}

static void write_record(wk_sink *sink, const wk_record *record)
{
    collector *self = WK_CONTAINER_OF(sink, collector, sink);
    wk_arena arena = {0};
    const wk_span *root = wk_spans_build(record, &arena);
    if (!root)
        wk_writer_note_loss(sink->writer, WK_LOST_TO_MEMORY, 1, NULL);
    uint64_t offset_ns = wk_unix_ns() - wk_now_ns(), dropped = 0;
    for (const wk_span *span = root; span; span = span->next)
        dropped += !enqueue(self, span, record, offset_ns);
    if (dropped)
        wk_writer_note_loss(sink->writer, WK_LOST_TO_QUEUE, dropped, NULL);
    wk_arena_fini(&arena);
}

static uint64_t flush(wk_sink *sink, bool last)
{
    collector *self = WK_CONTAINER_OF(sink, collector, sink);
    const int64_t *bsp = self->options->bsp;
    uint64_t batch_size = (uint64_t)bsp[WK_BSP_BATCH_SIZE];
    if (!self->queue_count)
        return WK_NEVER;
    bool is_filling =
        self->queue_count >= WK_MIN(batch_size, (uint64_t)bsp[WK_BSP_QUEUE_SIZE] / 2) ||
        self->queue.len >= MAX_BATCH_BYTES;
    if (!last && !is_filling && wk_now_ns() < self->due_ns)
        return self->due_ns;

    /* Without an answer the rest goes too, or each batch would wait out its own time-out. */
    wk_proto_reader reader = {.rest = wk_buf_str(&self->queue)};
    for (bool answers = true; answers && reader.rest.len && !reader.malformed;) {
        wk_str batch = {reader.rest.ptr, 0};
        uint64_t count = 0;
        for (wk_proto_field span;
             count < batch_size && batch.len < MAX_BATCH_BYTES && wk_proto_next(&reader, &span);
             count++)
            batch.len = (size_t)(reader.rest.ptr - batch.ptr);
        self->queue_count -= count;
        answers = export_batch(self, batch, count);
    }
    if (self->queue_count)
        wk_writer_note_loss(sink->writer, WK_LOST_IN_DELIVERY, self->queue_count, NULL);
    wk_buf_fini(&self->queue);
    self->queue_count = 0;
    return WK_NEVER;
}

static void free_collector(wk_sink *sink)
{
    collector *self = WK_CONTAINER_OF(sink, collector, sink);
    wk_channel_free(self->channel);
    wk_loops_free(self->loops);
    sem_destroy(&self->transferred);
    wk_buf_fini(&self->queue);
    free(self);
}

wk_error *wk_collector_sink_new(const wk_otel_options *options, wk_sink **out)
{
    static const wk_sink_kind kind = {.write = write_record,
                                      .flush = flush,
                                      .free = free_collector,
                                      .patience_ns = 2 * WK_SECOND,
                                      .waits_for = "the collector"};
    collector *self = malloc(sizeof *self);
    if (!self)
        return wk_error_no_memory();
    /* Each record has a span at least, so more would not fit the queue. */
    *self =
        (collector){.sink = {.kind = &kind, .max_waiting = (size_t)options->bsp[WK_BSP_QUEUE_SIZE]},
                    .options = options};
    sem_init(&self->transferred, 0, 0);
    *out = &self->sink;
    return NULL;
}
