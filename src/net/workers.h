/* workers.h: threads for work that would hold up a loop.
 *
 * A thread starts when a job finds none idle, up to a limit, and then stays. Jobs with the same key
 * run one at a time, in order, and those that wait for their turn occupy no thread. Some threads
 * can be kept for brief jobs, which long ones then never hold up. */
#pragma once

#include "base/list.h"
#include "base/str.h"
#include "net/loop.h"

typedef struct wk_workers wk_workers;

/* Lives inside its owner, which sets the first five members. */
typedef struct wk_job {
    void (*run)(struct wk_job *job); /* on a worker */
    wk_loop *loop;
    wk_task done; /* posted to the loop once run has returned */
    wk_str key;   /* empty for a job that waits for no other */
    bool is_long;

    wk_list link;
    wk_list followers;
} wk_job;

typedef struct {
    unsigned threads;
    unsigned long_jobs; /* that run at once */
    size_t jobs;        /* that run or wait */
} wk_workers_limits;

/* Starts no thread yet. name is static, and names the threads. */
WK_NODISCARD wk_error *wk_workers_new(const char *name, wk_workers_limits limits, wk_workers **out);

/* Thread: any; never waits for room. Borrows the job, and its key, until `done` runs. After an
 * error, which is WK_UNAVAILABLE when there is no room, nothing runs. */
WK_NODISCARD wk_error *wk_workers_submit(wk_workers *workers, wk_job *job);

/* Thread: not a worker. Takes no more jobs, and waits until each that it took has run and its
 * `done` is posted. Harmless the second time. */
void wk_workers_stop(wk_workers *workers);

/* Stops them if need be. Accepts NULL. */
void wk_workers_free(wk_workers *workers);
