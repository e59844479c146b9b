/* workers.c: see workers.h. Of the jobs with one key, only the oldest is in `ready` or `running`;
 * the others are its followers. */
#include "net/workers.h"

#include "base/thread.h"

struct wk_workers {
    const char *name;
    wk_workers_limits limits;

    pthread_mutex_t lock; /* guards the rest */
    pthread_cond_t wake;
    wk_list ready;
    wk_list running;
    size_t job_count;
    size_t leader_count; /* of the jobs in the two lists */
    unsigned long_count; /* of those that run */
    bool stopping;
    unsigned thread_count;
    pthread_t threads[];
};

wk_error *wk_workers_new(const char *name, wk_workers_limits limits, wk_workers **out)
{
    wk_workers *workers = *out = wk_zalloc(sizeof *workers + limits.threads * sizeof(pthread_t));
    if (!workers)
        return wk_error_no_memory();
    workers->name = name;
    workers->limits = limits;
    pthread_mutex_init(&workers->lock, NULL);
    pthread_cond_init(&workers->wake, NULL);
    wk_list_init(&workers->ready);
    wk_list_init(&workers->running);
    return NULL;
}

/* The oldest job that may run now, or NULL. */
static wk_job *take(wk_workers *workers)
{
    wk_list_each (link, &workers->ready) {
        wk_job *job = WK_CONTAINER_OF(link, wk_job, link);
        if (job->is_long && workers->long_count == workers->limits.long_jobs)
            continue;
        workers->long_count += job->is_long;
        wk_list_remove(link);
        wk_list_append(&workers->running, link);
        return job;
    }
    return NULL;
}

/* Gives the job's place to its first follower. */
static void retire(wk_workers *workers, wk_job *job)
{
    wk_list_remove(&job->link);
    workers->job_count--;
    workers->long_count -= job->is_long;
    wk_list *first = wk_list_pop(&job->followers);
    if (!first) {
        workers->leader_count--;
        return;
    }
    wk_list_splice(&WK_CONTAINER_OF(first, wk_job, link)->followers, &job->followers);
    wk_list_append(&workers->ready, first);
    pthread_cond_signal(&workers->wake);
}

static void *work(void *argument)
{
    wk_workers *workers = argument;
    pthread_mutex_lock(&workers->lock);
    for (wk_job *job; (job = take(workers)) || !workers->stopping;) {
        if (!job) {
            pthread_cond_wait(&workers->wake, &workers->lock);
            continue;
        }
        pthread_mutex_unlock(&workers->lock);
        job->run(job);
        pthread_mutex_lock(&workers->lock);
        retire(workers, job);
        wk_loop_post(job->loop, &job->done);
    }
    pthread_mutex_unlock(&workers->lock);
    return NULL;
}

static wk_job *find_in(const wk_list *list, wk_str key)
{
    wk_list_each (link, list) {
        wk_job *job = WK_CONTAINER_OF(link, wk_job, link);
        if (wk_str_eq(job->key, key))
            return job;
    }
    return NULL;
}

static wk_job *find_leader(const wk_workers *workers, wk_str key)
{
    if (key.len == 0)
        return NULL;
    wk_job *leader = find_in(&workers->running, key);
    return leader ? leader : find_in(&workers->ready, key);
}

/* Failing to add a thread matters only while there is none. */
static wk_error *find_thread(wk_workers *workers)
{
    unsigned count = workers->thread_count;
    if (workers->leader_count < count || count == workers->limits.threads)
        return NULL;
    wk_error *err = wk_thread_start(&workers->threads[count], workers->name, work, workers);
    workers->thread_count += !err;
    if (count == 0)
        return err;
    wk_error_free(err);
    return NULL;
}

static wk_error *enqueue(wk_workers *workers, wk_job *job)
{
    if (workers->stopping)
        return wk_errorf(WK_UNAVAILABLE, "Server not ready: it is shutting down");
    if (workers->job_count == workers->limits.jobs)
        return wk_errorf(WK_UNAVAILABLE,
                         "%zu requests of this kind are in progress, which is the limit; try again "
                         "when some have been answered",
                         workers->limits.jobs);
    wk_list_init(&job->followers);
    wk_job *leader = find_leader(workers, job->key);
    if (leader) {
        wk_list_append(&leader->followers, &job->link);
    } else {
        WK_TRY(find_thread(workers));
        wk_list_append(&workers->ready, &job->link);
        workers->leader_count++;
        pthread_cond_signal(&workers->wake);
    }
    workers->job_count++;
    return NULL;
}

wk_error *wk_workers_submit(wk_workers *workers, wk_job *job)
{
    pthread_mutex_lock(&workers->lock);
    wk_error *err = enqueue(workers, job);
    pthread_mutex_unlock(&workers->lock);
    return err;
}

void wk_workers_stop(wk_workers *workers)
{
    pthread_mutex_lock(&workers->lock);
    unsigned count = workers->stopping ? 0 : workers->thread_count;
    workers->stopping = true;
    pthread_cond_broadcast(&workers->wake);
    pthread_mutex_unlock(&workers->lock);
    for (unsigned i = 0; i < count; i++)
        pthread_join(workers->threads[i], NULL);
}

void wk_workers_free(wk_workers *workers)
{
    if (!workers)
        return;
    wk_workers_stop(workers);
    pthread_cond_destroy(&workers->wake);
    pthread_mutex_destroy(&workers->lock);
    free(workers);
}
