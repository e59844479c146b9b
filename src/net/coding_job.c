/* coding_job.c: see coding_job.h. */
#include "net/coding_job.h"

#include "net/loop.h"

#define EFFORT_OF_A_TURN ((ptrdiff_t)256 << 10)
#define MOST_BULKY 16

static _Thread_local struct {
    wk_list waiting; /* both are zeroed until they are first used */
    wk_list parked;  /* bulky jobs that have no place yet */
    unsigned places_taken;
    wk_task task;
    bool is_posted;

    /* New jobs have an allowance of their own, so a small one does not wait behind large ones. */
    uint64_t turn_ns;
    ptrdiff_t effort_for_new;
} jobs;

static void run_waiting(wk_task *task);

static void post(void)
{
    if (jobs.is_posted || wk_list_empty(&jobs.waiting))
        return;
    jobs.is_posted = true;
    jobs.task.run = run_waiting;
    wk_loop_post(wk_loop_current(), &jobs.task);
}

static void run_waiting(wk_task *task)
{
    (void)task;
    ptrdiff_t effort = EFFORT_OF_A_TURN;
    for (wk_list *link; effort > 0 && (link = wk_list_pop(&jobs.waiting));) {
        wk_coding_job *job = WK_CONTAINER_OF(link, wk_coding_job, link);
        job->is_ready = wk_coder_run(job->coder, &effort);
        if (job->is_ready)
            job->ready(job);
        else
            wk_list_append(&jobs.waiting, link);
    }
    jobs.is_posted = false;
    post();
}

bool wk_coding_job_start(wk_coding_job *job, wk_coder *coder, void (*ready)(wk_coding_job *job))
{
    uint64_t now_ns = wk_loop_now_ns(wk_loop_current());
    if (jobs.turn_ns != now_ns) {
        jobs.turn_ns = now_ns;
        jobs.effort_for_new = EFFORT_OF_A_TURN;
    }
    *job = (wk_coding_job){.coder = coder, .ready = ready};
    wk_list_init(&job->link);
    if (!jobs.waiting.next) {
        wk_list_init(&jobs.waiting);
        wk_list_init(&jobs.parked);
    }
    if (wk_coder_is_bulky(coder)) {
        if (jobs.places_taken == MOST_BULKY) {
            wk_list_append(&jobs.parked, &job->link);
            return false;
        }
        job->has_place = true;
        jobs.places_taken++;
    }
    job->is_ready = wk_coder_run(coder, &jobs.effort_for_new);
    if (job->is_ready)
        return true;
    wk_list_append(&jobs.waiting, &job->link);
    post();
    return false;
}

/* Its place, if it has one, passes to the job that was parked first. */
static void clear(wk_coding_job *job)
{
    wk_list *heir = job->has_place ? wk_list_pop(&jobs.parked) : NULL;
    if (heir) {
        WK_CONTAINER_OF(heir, wk_coding_job, link)->has_place = true;
        wk_list_append(&jobs.waiting, heir);
        post();
    } else {
        jobs.places_taken -= job->has_place;
    }
    *job = (wk_coding_job){0};
}

wk_error *wk_coding_job_finish(wk_coding_job *job, wk_coded *out, wk_excess *excess)
{
    wk_coder *coder = job->coder;
    clear(job);
    return wk_coder_finish(coder, out, excess);
}

void wk_coding_job_cancel(wk_coding_job *job)
{
    if (!job->coder)
        return;
    wk_list_remove(&job->link);
    wk_coder_free(job->coder);
    clear(job);
}
