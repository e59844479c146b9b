/* writer.h: the thread that writes or sends finished records, so that no other waits for a disk or
 * a collector. Thread: any. */
#pragma once

#include "base/error.h"
#include "trace/record.h"

#include <stdatomic.h>

typedef struct wk_writer wk_writer;

/* The traces that one set of settings picks. It ends once those settings pick no more and the last
 * of its records has been written. */
typedef struct wk_run {
    wk_list link;
    atomic_size_t references;
    uint32_t per_file;       /* traces in each numbered file; 0 for no limit */
    bool is_counted;         /* it gets a numbered file of its own if it reaches its count */
    atomic_bool reached_end; /* it has reached its count */
    void *state;             /* the sink's */
} wk_run;

/* Where records go. It lives inside its owner, and its functions run on the writer's thread. */
typedef struct wk_sink {
    const struct wk_sink_kind *kind;
    wk_writer *writer;
    size_t max_waiting; /* records */
} wk_sink;

typedef struct wk_sink_kind {
    void (*write)(wk_sink *sink, const wk_record *record);
    void (*end_run)(wk_sink *sink, wk_run *run); /* may be NULL */

    /* Runs whenever no record waits, and returns when it wants to run again at the latest. With
     * `last` it passes on all that it holds. May be NULL. */
    uint64_t (*flush)(wk_sink *sink, bool last);
    void (*free)(wk_sink *sink);

    /* How long a stop waits for the thread while that only waits in turn. */
    uint64_t patience_ns;
    const char *waits_for; /* for the log, such as "the collector" */
} wk_sink_kind;

/* Takes the sink, also when it fails. */
WK_NODISCARD wk_error *wk_writer_new(wk_sink *sink, wk_writer **out);

/* Every run has been given up. Waits until all is written, or else logs that and returns false:
 * then the thread is left behind, and what the sink borrows must stay. Accepts NULL. */
bool wk_writer_free(wk_writer *writer);

/* Takes the record, and its reference to its run. */
void wk_writer_post(wk_writer *writer, wk_record *record);

/* The caller gets one reference. NULL without memory. */
wk_run *wk_run_new(uint32_t per_file, bool is_counted);
wk_run *wk_run_ref(wk_run *run);

/* Accepts NULL. */
void wk_run_unref(wk_run *run, wk_writer *writer);

typedef enum {
    WK_LOST_TO_MEMORY,   /* traces */
    WK_LOST_EVENTS,      /* timestamps and tensors */
    WK_LOST_TO_BACKLOG,  /* traces */
    WK_LOST_TO_QUEUE,    /* spans */
    WK_LOST_IN_FILE,     /* traces */
    WK_LOST_IN_DELIVERY, /* spans */
    WK_LOSS_COUNT,
} wk_loss;

/* Takes cause, which may be NULL. The first loss of a kind is logged at once, and those that follow
 * are summed up twice a minute and at the end. */
void wk_writer_note_loss(wk_writer *writer, wk_loss loss, uint64_t count, wk_error *cause);
