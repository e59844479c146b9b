/* run.h: one request's way through an ensemble, and what the files that carry it share.
 *
 * A run has no thread. Whoever brings a step's last input submits that step before returning, so
 * requests reach a step in the order in which they left the one before, as sequences need.
 * Lock order: a shelf, a run, then the turnstile or whatever a member's cancel takes. */
#pragma once

#include "ensemble/graph.h"
#include "ensemble/parcel.h"
#include "model/model.h"

#include <stdalign.h>

/* One for each stripe, and several for the stripe that threads share. */
#define WK_SHARED_SHELVES 16U
#define WK_SHELF_COUNT (WK_SHARED_SHELVES + WK_STRIPE_COUNT - 1)

/* Where a cancellation finds the run of a request. There are several, so that loops seldom meet. */
typedef struct {
    alignas(WK_CACHE_LINE) pthread_mutex_t lock;
    wk_list runs;
} wk_shelf;

typedef struct {
    wk_scheduler scheduler;
    wk_model *model;
    wk_graph graph;
    atomic_bool is_draining;        /* relaxed: it publishes nothing */
    struct wk_turnstile *turnstile; /* NULL without max_inflight_requests */
    wk_shelf shelves[WK_SHELF_COUNT];
} wk_ensemble;

/* What a run keeps for each step. */
typedef struct {
    wk_model *model;       /* a reference, if this is the first step to name a needed model */
    wk_list gathering;     /* lock; jobs that lack inputs, by rising round */
    uint64_t next_round;   /* lock; of a decoupled step's responses, or of the answers */
    size_t unqueued_count; /* the turnstile's lock; open jobs, if the step keeps sequences */
} wk_stage;

typedef struct {
    wk_ensemble *ensemble;
    wk_request *request;
    wk_list shelved; /* its shelf's lock */
    wk_needs needs;
    wk_stage *stages;
    uint64_t start_ns;
    size_t backlog; /* the turnstile's lock; jobs beyond the limit, and answers not yet sent */

    /* Set under the lock. Sequentially consistent with a job's is_submitted: either the one who
     * stops the run or the one who submits the job sees the other, and cancels it. */
    atomic_bool is_cancelled;
    atomic_bool has_failed;

    pthread_mutex_t lock; /* for the rest */
    wk_list jobs;         /* that have all their inputs, and have not ended */
    wk_list answers;      /* that have all their inputs, and are yet to be sent */
    size_t holds;         /* its jobs, and the caller while it submits */
    size_t open_count;    /* jobs without a final response */
    size_t untimed_count; /* jobs that may yet report their times */
    uint64_t input_ns, infer_ns, output_ns;
    wk_error *error;
    bool is_sending; /* some thread is, and will also send what is added meanwhile */
    bool is_counted;
    wk_arena arena;
} wk_run;

/* One execution of a step, or one answer. Downstream of a decoupled step there is one for each of
 * that step's responses, and the round says which. */
typedef struct {
    wk_run *run;
    uint32_t step;
    uint32_t missing_count; /* run's lock */
    uint64_t round;
    wk_parcel **inputs;
    wk_list link;   /* run's lock; in gathering, jobs or answers */
    wk_list queued; /* to be launched by some thread, or in the turnstile */
    wk_request *request;
    const wk_sequence_mark *mark; /* if a step upstream has set one */
    atomic_uint holds;            /* its launch, its final response and its release */
    atomic_bool is_submitted;
    bool has_responded;
    bool is_timed;   /* run's lock */
    bool is_waiting; /* the turnstile's lock */
    bool has_place;  /* among those that the turnstile lets through */
    bool has_waited; /* it has been through the turnstile */
    wk_arena arena;
} wk_job;

/* ---- run.c ---- */

/* As a scheduler's submit and cancel. */
WK_NODISCARD wk_error *wk_run_start(wk_ensemble *ensemble, wk_request *request);
void wk_run_cancel(wk_ensemble *ensemble, const wk_request *request);

/* Takes the parcels of a response, one for each of the step's outputs, or NULL for flags alone.
 * Takes err, which fails the run. Launches and answers whatever that completes. */
void wk_run_advance(wk_job *job, wk_parcel **outputs, wk_error *err, bool is_final);

void wk_run_add_times(wk_job *job, const wk_execution_times *times);

/* Frees the job, and with the last one the run, whose request it releases. */
void wk_run_end_job(wk_job *job);

/* Under the lock. Takes err; the first one is the cause, and the others follow from it. */
void wk_run_fail(wk_run *run, wk_error *err);

/* ---- answer.c ---- */

/* Called under the lock, which it drops. Sends the caller whatever is due. */
void wk_run_answer(wk_run *run);

void wk_run_count_success(wk_run *run);

/* ---- job.c ---- */

/* NULL without memory. */
wk_job *wk_job_new(wk_run *run, uint32_t step, uint64_t round);
void wk_job_free(wk_job *job);

/* Submits the jobs of a list, in order. If this thread is doing so already, further up its stack,
 * they join that list: steps that answer at once never deepen the stack.
 * follows_on becomes the requests' is_follow_on. */
void wk_jobs_launch(wk_list *jobs, bool follows_on);

/* Cancels a submitted job if the state of its run calls for that. Runs no callback. */
void wk_job_follow_stop(wk_job *job);

/* ---- message.c ---- */

/* Sets job->request, without its callbacks. */
WK_NODISCARD wk_error *wk_job_make_request(wk_job *job);

/* Fills outputs, which is zeroed, with new references; also when it fails. */
WK_NODISCARD wk_error *wk_job_read_response(const wk_job *job, const wk_response *response,
                                            wk_parcel **outputs);

/* The response to the caller that holds the inputs of an answer. */
WK_NODISCARD wk_error *wk_job_make_answer(wk_job *answer, wk_response **out);

/* Takes err, and returns it with the ensemble's name and the step's, if there is one. */
WK_NODISCARD WK_COLD wk_error *wk_ensemble_blame(const wk_ensemble *ensemble, uint32_t step,
                                                 wk_error *err);
