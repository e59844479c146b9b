/* writer.c: see writer.h. */
#include "trace/writer.h"

#include "base/clock.h"
#include "base/thread.h"
#include "bridge/library.h"

#define COMPLAINT_INTERVAL_NS (30 * WK_SECOND)

/* A thread that gets less of a CPU than this in a spell of patience is taken to be waiting. */
#define WORKING_CPU_NS (100 * WK_MS)

typedef struct {
    uint64_t count;
    wk_error *cause; /* the latest, or NULL */
    uint64_t due_ns;
} tally;

struct wk_writer {
    wk_sink *sink;
    pthread_t thread;
    pthread_mutex_t lock;
    pthread_cond_t wake;
    pthread_cond_t ended;

    /* lock */
    wk_list records;
    size_t record_count;
    wk_list ended_runs;
    tally losses[WK_LOSS_COUNT];
    bool has_news;
    bool stopping;
    bool has_ended;
};

static const struct {
    const char *what;
    const char *cure;
} loss_texts[] = {
    [WK_LOST_TO_MEMORY] = {"traces dropped for lack of memory", "trace fewer requests"},
    [WK_LOST_EVENTS] = {"tensors or timestamps left out of traces",
                        "one trace may hold 64 MiB and 65536 of them, and all that wait 256 MiB"},
    [WK_LOST_TO_BACKLOG] = {"traces dropped because they come faster than they can be passed on",
                            "trace fewer requests"},
    [WK_LOST_TO_QUEUE] = {"BatchSpanProcessor queue is full - dropping span. Spans dropped",
                          "raise bsp_max_queue_size, or trace fewer requests"},
    [WK_LOST_IN_FILE] = {"traces that could not be written", "check the disk"},
    [WK_LOST_IN_DELIVERY] = {"spans that could not be exported", "check the collector"},
};

/* ---- Any thread ---- */

static void wake_and_unlock(wk_writer *writer)
{
    if (!writer->has_news)
        pthread_cond_signal(&writer->wake);
    writer->has_news = true;
    pthread_mutex_unlock(&writer->lock);
}

void wk_writer_note_loss(wk_writer *writer, wk_loss loss, uint64_t count, wk_error *cause)
{
    pthread_mutex_lock(&writer->lock);
    tally *of = &writer->losses[loss];
    bool is_first = of->count == 0;
    of->count += count;
    if (cause) {
        wk_error_free(of->cause);
        of->cause = cause;
    }
    if (is_first)
        wake_and_unlock(writer);
    else
        pthread_mutex_unlock(&writer->lock);
}

wk_run *wk_run_new(uint32_t per_file, bool is_counted)
{
    wk_run *run = malloc(sizeof *run);
    if (run)
        *run = (wk_run){.references = 1, .per_file = per_file, .is_counted = is_counted};
    return run;
}

wk_run *wk_run_ref(wk_run *run)
{
    atomic_fetch_add_explicit(&run->references, 1, memory_order_relaxed);
    return run;
}

void wk_run_unref(wk_run *run, wk_writer *writer)
{
    /* Acquire and release: the last holder hands on what the others did with it. */
    if (!run || atomic_fetch_sub_explicit(&run->references, 1, memory_order_acq_rel) != 1)
        return;
    pthread_mutex_lock(&writer->lock);
    wk_list_append(&writer->ended_runs, &run->link);
    wake_and_unlock(writer);
}

static void discard(wk_writer *writer, wk_record *record)
{
    wk_run *run = record->run;
    wk_record_free(record);
    wk_run_unref(run, writer);
}

void wk_writer_post(wk_writer *writer, wk_record *record)
{
    pthread_mutex_lock(&writer->lock);
    if (writer->record_count < writer->sink->max_waiting) {
        writer->record_count++;
        wk_list_append(&writer->records, &record->link);
        wake_and_unlock(writer);
        return;
    }
    pthread_mutex_unlock(&writer->lock);
    wk_writer_note_loss(writer, WK_LOST_TO_BACKLOG, 1, NULL);
    discard(writer, record);
}

/* Logs the losses that are due, or all of them. Returns when the next is due. */
static uint64_t complain(wk_writer *writer, bool all)
{
    uint64_t now_ns = wk_now_ns(), next_ns = WK_NEVER;
    tally due[WK_LOSS_COUNT] = {0};
    pthread_mutex_lock(&writer->lock);
    for (int i = 0; i < WK_LOSS_COUNT; i++) {
        tally *of = &writer->losses[i];
        if (of->count && (all || of->due_ns <= now_ns)) {
            due[i] = *of;
            *of = (tally){.due_ns = now_ns + COMPLAINT_INTERVAL_NS};
        } else if (of->count) {
            next_ns = WK_MIN(next_ns, of->due_ns);
        }
    }
    pthread_mutex_unlock(&writer->lock);
    for (int i = 0; i < WK_LOSS_COUNT; i++) {
        if (due[i].count)
            WK_LIBRARY_LOG(WARN, "%s: %llu; %s", loss_texts[i].what,
                           (unsigned long long)due[i].count,
                           due[i].cause ? due[i].cause->message : loss_texts[i].cure);
        wk_error_free(due[i].cause);
    }
    return next_ns;
}

/* ---- The thread ---- */

/* Takes what waits. Returns true if there was nothing, and nothing more will come. */
static bool take_work(wk_writer *writer, uint64_t due_ns, wk_list *records, wk_list *runs)
{
    wk_list_init(records);
    wk_list_init(runs);
    pthread_mutex_lock(&writer->lock);
    while (!writer->has_news && !writer->stopping &&
           wk_cond_wait_until(&writer->wake, &writer->lock, due_ns)) {
    }
    writer->has_news = false;
    writer->record_count = 0;
    wk_list_splice(records, &writer->records);
    wk_list_splice(runs, &writer->ended_runs);
    bool last = writer->stopping && wk_list_empty(records) && wk_list_empty(runs);
    pthread_mutex_unlock(&writer->lock);
    return last;
}

static void end_runs(wk_sink *sink, wk_list *runs)
{
    for (wk_list *link; (link = wk_list_pop(runs));) {
        wk_run *run = WK_CONTAINER_OF(link, wk_run, link);
        if (sink->kind->end_run)
            sink->kind->end_run(sink, run);
        free(run);
    }
}

static void *work(void *argument)
{
    wk_writer *writer = argument;
    wk_sink *sink = writer->sink;
    uint64_t due_ns = WK_NEVER;
    for (bool last = false; !last;) {
        wk_list records, runs;
        last = take_work(writer, due_ns, &records, &runs);
        end_runs(sink, &runs);
        for (wk_list *link; (link = wk_list_pop(&records));) {
            wk_record *record = WK_CONTAINER_OF(link, wk_record, link);
            wk_run *run = record->run;
            sink->kind->write(sink, record);
            wk_record_free(record);
            /* At once, so that files are numbered in the order of their traces. */
            if (atomic_fetch_sub_explicit(&run->references, 1, memory_order_acq_rel) == 1) {
                wk_list_append(&runs, &run->link);
                end_runs(sink, &runs);
            }
        }
        due_ns = sink->kind->flush ? sink->kind->flush(sink, last) : WK_NEVER;
        uint64_t complaint_ns = complain(writer, last);
        due_ns = WK_MIN(due_ns, complaint_ns);
    }
    sink->kind->free(sink);
    pthread_mutex_lock(&writer->lock);
    writer->has_ended = true;
    pthread_cond_signal(&writer->ended);
    pthread_mutex_unlock(&writer->lock);
    return NULL;
}

/* ---- Its life ---- */

static void destroy(wk_writer *writer)
{
    pthread_cond_destroy(&writer->ended);
    pthread_cond_destroy(&writer->wake);
    pthread_mutex_destroy(&writer->lock);
    free(writer);
}

wk_error *wk_writer_new(wk_sink *sink, wk_writer **out)
{
    *out = NULL;
    wk_writer *writer = wk_zalloc(sizeof *writer);
    if (!writer) {
        sink->kind->free(sink);
        return wk_error_no_memory();
    }
    writer->sink = sink;
    sink->writer = writer;
    pthread_mutex_init(&writer->lock, NULL);
    wk_cond_init(&writer->wake);
    wk_cond_init(&writer->ended);
    wk_list_init(&writer->records);
    wk_list_init(&writer->ended_runs);
    wk_error *err = wk_thread_start(&writer->thread, "whelk-trace", work, writer);
    if (err) {
        sink->kind->free(sink);
        destroy(writer);
        return err;
    }
    *out = writer;
    return NULL;
}

/* Holds the lock, under which the thread is known to exist. */
static uint64_t cpu_time_ns(const wk_writer *writer)
{
    clockid_t clock;
    return !writer->has_ended && pthread_getcpuclockid(writer->thread, &clock) == 0
               ? wk_clock_ns(clock)
               : 0;
}

bool wk_writer_free(wk_writer *writer)
{
    if (!writer)
        return true;
    const wk_sink_kind *kind = writer->sink->kind;
    pthread_mutex_lock(&writer->lock);
    writer->stopping = true;
    pthread_cond_signal(&writer->wake);
    for (bool works = true; works && !writer->has_ended;) {
        uint64_t before_ns = cpu_time_ns(writer), deadline_ns = wk_now_ns() + kind->patience_ns;
        while (!writer->has_ended &&
               wk_cond_wait_until(&writer->ended, &writer->lock, deadline_ns)) {
        }
        works = cpu_time_ns(writer) >= before_ns + WORKING_CPU_NS;
    }
    bool has_ended = writer->has_ended;
    pthread_mutex_unlock(&writer->lock);
    if (has_ended) {
        pthread_join(writer->thread, NULL);
        destroy(writer);
        return true;
    }
    complain(writer, true);
    WK_LIBRARY_LOG(WARN, "the last traces may be lost: stopping after %g s of waiting for %s",
                   (double)kind->patience_ns / WK_SECOND, kind->waits_for);
    pthread_detach(writer->thread);
    return false;
}
