/* driver.c: see driver.h. A lane has one request in flight. Its latency runs from when its loop saw
 * the last one end to when it sees this one end, so a lane's latencies add up to the time that it
 * ran, and give the throughput exactly however the answers bunch. */
#include "tune/driver.h"

#include "base/clock.h"
#include "base/cpu.h"
#include "base/thread.h"
#include "perf/tally.h"

#include <stdatomic.h>
#include <unistd.h>

#define MOST_LOOPS 64U /* as in whelk serve */
#define MOST_RETRIES 200U
#define RETRY_US 1000

typedef struct loop loop;

typedef struct lane {
    loop *owner;
    struct lane *next;
    size_t sample;
    uint64_t due_ns;
    bool counts;         /* not its first request, which finds the queue empty */
    bool keeps_outputs;  /* for wk_driver_answer */
    atomic_uint awaited; /* the final response and the release */
    wk_error *error;     /* the owner's lock, while a request is in flight */
    wk_buf outputs;      /* the same */
} lane;

struct loop {
    const wk_driver *driver;
    TRITONSERVER_ResponseAllocator *allocator;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    lane *ended; /* lock */

    pthread_t thread;
    lane *lanes;
    uint32_t lane_count;
    wk_tune_window window; /* with its share of the count */
    wk_tally tally;
    bool refused;
    unsigned retries; /* in a row */
    wk_error *error;
};

/* ---- One request ---- */

static TRITONSERVER_Error *allocate(TRITONSERVER_ResponseAllocator *allocator, const char *name,
                                    size_t size, TRITONSERVER_MemoryType proposed,
                                    int64_t proposed_id, void *data, void **buffer, void **owned,
                                    TRITONSERVER_MemoryType *type, int64_t *type_id)
{
    (void)allocator, (void)name, (void)proposed, (void)proposed_id, (void)data;
    *buffer = size ? malloc(size) : NULL;
    *owned = NULL;
    *type = TRITONSERVER_MEMORY_CPU;
    *type_id = 0;
    return size && !*buffer ? TRITONSERVER_ErrorNew(TRITONSERVER_ERROR_INTERNAL, "out of memory")
                            : NULL;
}

static TRITONSERVER_Error *release(TRITONSERVER_ResponseAllocator *allocator, void *buffer,
                                   void *owned, size_t size, TRITONSERVER_MemoryType type,
                                   int64_t type_id)
{
    (void)allocator, (void)owned, (void)size, (void)type, (void)type_id;
    free(buffer);
    return NULL;
}

static void end_lane(lane *self)
{
    loop *owner = self->owner;
    pthread_mutex_lock(&owner->lock);
    self->next = owner->ended;
    owner->ended = self;
    pthread_cond_signal(&owner->changed);
    pthread_mutex_unlock(&owner->lock);
}

static wk_error *pack_outputs(TRITONSERVER_InferenceResponse *response, wk_buf *out)
{
    uint32_t count;
    WK_TRY(wk_api(TRITONSERVER_InferenceResponseOutputCount(response, &count)));
    for (uint32_t i = 0; i < count; i++) {
        wk_client_tensor tensor;
        TRITONSERVER_DataType type;
        TRITONSERVER_MemoryType memory;
        int64_t memory_id;
        uint64_t rank;
        const void *data;
        void *owned;
        WK_TRY(wk_api(TRITONSERVER_InferenceResponseOutput(
            response, i, &tensor.name, &type, &tensor.dims, &rank, &data, &tensor.data.len, &memory,
            &memory_id, &owned)));
        tensor.type = (wk_type)type;
        tensor.rank = rank;
        tensor.data.ptr = data;
        wk_tensors_pack(&tensor, out);
    }
    return NULL;
}

static void on_response(TRITONSERVER_InferenceResponse *response, uint32_t flags, void *data)
{
    lane *self = data;
    wk_error *err = response ? wk_api(TRITONSERVER_InferenceResponseError(response)) : NULL;
    if (err || (response && self->keeps_outputs)) {
        pthread_mutex_lock(&self->owner->lock);
        if (self->error)
            wk_error_free(err);
        else
            self->error = err ? err : pack_outputs(response, &self->outputs);
        pthread_mutex_unlock(&self->owner->lock);
    }
    if (response)
        wk_api_ignore(TRITONSERVER_InferenceResponseDelete(response));
    if ((flags & TRITONSERVER_RESPONSE_COMPLETE_FINAL) && atomic_fetch_sub(&self->awaited, 1) == 1)
        end_lane(self);
}

static void on_release(TRITONSERVER_InferenceRequest *request, uint32_t flags, void *data)
{
    lane *self = data;
    if (!(flags & TRITONSERVER_REQUEST_RELEASE_ALL))
        return;
    wk_api_ignore(TRITONSERVER_InferenceRequestDelete(request));
    if (atomic_fetch_sub(&self->awaited, 1) == 1)
        end_lane(self);
}

static wk_error *submit(lane *self, TRITONSERVER_InferenceRequest *request)
{
    const wk_driver *driver = self->owner->driver;
    const wk_tensors *inputs = &driver->samples.items[self->sample % driver->samples.count];
    for (size_t i = 0; i < inputs->count; i++) {
        const wk_client_tensor *input = &inputs->items[i];
        WK_TRY(wk_api(TRITONSERVER_InferenceRequestAddInput(
            request, input->name, (TRITONSERVER_DataType)input->type, input->dims, input->rank)));
        WK_TRY(wk_api(TRITONSERVER_InferenceRequestAppendInputData(
            request, input->name, input->data.ptr, input->data.len, TRITONSERVER_MEMORY_CPU, 0)));
    }
    WK_TRY(wk_api(TRITONSERVER_InferenceRequestSetReleaseCallback(request, on_release, self)));
    WK_TRY(wk_api(TRITONSERVER_InferenceRequestSetResponseCallback(request, self->owner->allocator,
                                                                   NULL, on_response, self)));
    self->awaited = 2;
    return wk_api(TRITONSERVER_ServerInferAsync(driver->server, request, NULL));
}

/* Whatever happens, the lane then ends once. */
static void send_request(lane *self)
{
    const wk_driver *driver = self->owner->driver;
    TRITONSERVER_InferenceRequest *request = NULL;
    wk_error *err =
        wk_api(TRITONSERVER_InferenceRequestNew(&request, driver->server, driver->model, -1));
    if (!err)
        err = submit(self, request);
    if (!err)
        return;
    if (request)
        wk_api_ignore(TRITONSERVER_InferenceRequestDelete(request));
    self->error = err;
    end_lane(self);
}

/* ---- A loop ---- */

static wk_error *loop_init(loop *self, const wk_driver *driver, uint32_t lane_count)
{
    self->driver = driver;
    pthread_mutex_init(&self->lock, NULL);
    wk_cond_init(&self->changed);
    self->lanes = calloc(lane_count, sizeof *self->lanes);
    if (!self->lanes)
        return wk_error_no_memory();
    self->lane_count = lane_count;
    for (uint32_t i = 0; i < lane_count; i++)
        self->lanes[i].owner = self;
    return wk_api(TRITONSERVER_ResponseAllocatorNew(&self->allocator, allocate, release, NULL));
}

/* Takes err, and returns it or else the loop's own. */
static wk_error *loop_fini(loop *self, wk_error *err)
{
    for (uint32_t i = 0; i < self->lane_count; i++)
        wk_buf_fini(&self->lanes[i].outputs);
    free(self->lanes);
    if (self->allocator)
        wk_api_ignore(TRITONSERVER_ResponseAllocatorDelete(self->allocator));
    pthread_cond_destroy(&self->changed);
    pthread_mutex_destroy(&self->lock);
    if (err)
        wk_error_free(self->error);
    return err ? err : self->error;
}

static void send_all(lane *list)
{
    WHELK_TurnBegin();
    for (lane *next; list; list = next) {
        next = list->next;
        send_request(list);
    }
    WHELK_TurnEnd();
}

/* The latest comes first. */
static lane *await_ended(loop *self)
{
    pthread_mutex_lock(&self->lock);
    while (!self->ended)
        pthread_cond_wait(&self->changed, &self->lock);
    lane *list = self->ended;
    self->ended = NULL;
    pthread_mutex_unlock(&self->lock);
    return list;
}

/* Returns whether the lane had an error. Where several requests are in flight, one that a full
 * queue or a latency goal refuses is no failure of the model. */
static bool take_error(loop *self, lane *ended)
{
    wk_error *err = ended->error;
    ended->error = NULL;
    bool is_refusal = err && err->code == WK_UNAVAILABLE && self->window.level > 1;
    self->refused |= is_refusal;
    if (is_refusal || self->error)
        wk_error_free(err);
    else
        self->error = err;
    return err != NULL;
}

/* An instance answers a moment before it is idle, and a model with a latency goal may refuse the
 * next request in that moment. Waits, and returns true, if a lone request is to be sent again. */
static bool waits_to_retry(loop *self, lane *ended)
{
    bool is_refused = ended->error && ended->error->code == WK_UNAVAILABLE;
    self->retries = is_refused && self->window.level == 1 ? self->retries + 1 : 0;
    if (!self->retries || self->retries > MOST_RETRIES)
        return false;
    wk_error_free(ended->error);
    ended->error = NULL;
    usleep(RETRY_US);
    return true;
}

static bool is_over(const loop *self, uint64_t elapsed_ns)
{
    return elapsed_ns >= self->window.least_ns &&
           (self->tally.count >= self->window.count || elapsed_ns >= self->window.most_ns);
}

static void *run_loop(void *argument)
{
    loop *self = argument;
    uint64_t start_ns = wk_now_ns();
    lane *ready = NULL;
    for (lane *at = self->lanes + self->lane_count; at-- > self->lanes; ready = at) {
        at->next = ready;
        at->due_ns = start_ns;
        at->counts = self->window.level == 1;
    }
    for (uint32_t running = self->lane_count; running;) {
        send_all(ready);
        ready = NULL;
        lane *list = await_ended(self);
        uint64_t now_ns = wk_now_ns();
        for (lane *at = list, *next; at; at = next) {
            next = at->next;
            if (waits_to_retry(self, at)) {
                at->due_ns = wk_now_ns();
                ready = at;
                continue;
            }
            if (!take_error(self, at) && at->counts)
                wk_tally_add(&self->tally,
                             &(wk_moments){at->due_ns, at->due_ns, at->due_ns, now_ns, now_ns});
            if (self->error || self->refused || (at->counts && is_over(self, now_ns - start_ns))) {
                running--;
                continue;
            }
            at->counts = true;
            at->due_ns = now_ns;
            at->sample++;
            at->next = ready;
            ready = at;
        }
    }
    return NULL;
}

static wk_error *start_loop(loop *self, const wk_driver *driver, const wk_tune_window *window,
                            uint32_t index, uint32_t loop_count)
{
    WK_TRY(loop_init(self, driver, (window->level + index) / loop_count));
    self->window = *window;
    self->window.count = (window->count + index) / loop_count;
    for (uint32_t i = 0; i < self->lane_count; i++)
        self->lanes[i].sample = (size_t)i * loop_count + index;
    return wk_thread_start(&self->thread, "whelk-tune", run_loop, self);
}

wk_error *wk_driver_measure(const wk_driver *driver, const wk_tune_window *window,
                            wk_tune_point *out)
{
    uint32_t cpus = wk_cpu_budget();
    uint32_t count = WK_MIN(WK_MIN(cpus, MOST_LOOPS), window->level);
    loop *loops = calloc(count, sizeof *loops);
    if (!loops)
        return wk_error_no_memory();
    wk_error *err = NULL;
    uint32_t started = 0;
    while (started < count && !err) {
        err = start_loop(&loops[started], driver, window, started, count);
        if (err)
            err = loop_fini(&loops[started], err);
        else
            started++;
    }

    *out = (wk_tune_point){.level = window->level};
    for (loop *at = loops; at < loops + started; at++) {
        pthread_join(at->thread, NULL);
        out->refused |= at->refused;
        if (at->tally.count)
            out->throughput += (double)at->lane_count * (double)at->tally.count * WK_SECOND /
                               (double)WK_MAX(at->tally.latency_ns, 1U);
        if (at > loops)
            wk_tally_merge(&loops->tally, &at->tally);
        err = loop_fini(at, err);
    }
    out->count = loops->tally.count;
    out->p99_ns = wk_tally_percentile(&loops->tally, 99);
    free(loops);
    return err;
}

static void answer_some(loop *self, uint32_t first, uint32_t count, uint32_t kinds, wk_buf *out)
{
    for (uint32_t i = 0; i < count; i++) {
        lane *at = &self->lanes[i];
        at->next = i + 1 < count ? at + 1 : NULL;
        at->sample = (first + i) % kinds;
        at->keeps_outputs = true;
        at->outputs.len = 0;
    }
    do {
        send_all(self->lanes);
        for (uint32_t ended = 0; ended < count;)
            for (const lane *at = await_ended(self); at; at = at->next)
                ended++;
    } while (waits_to_retry(self, self->lanes));
    for (lane *at = self->lanes; at < self->lanes + count; at++) {
        wk_buf_add_str(out, wk_buf_str(&at->outputs));
        wk_tensors_end_list(take_error(self, at), out);
        out->failed |= at->outputs.failed;
    }
}

wk_error *wk_driver_answer(const wk_driver *driver, uint32_t count, uint32_t at_once,
                           uint32_t kinds, wk_buf *out)
{
    loop *self = wk_zalloc(sizeof *self);
    if (!self)
        return wk_error_no_memory();
    wk_error *err = loop_init(self, driver, at_once);
    self->window.level = at_once;
    for (uint32_t sent = 0; !err && !self->error && sent < count; sent += at_once)
        answer_some(self, sent, WK_MIN(at_once, count - sent), kinds, out);
    err = loop_fini(self, err);
    free(self);
    return !err && out->failed ? wk_error_no_memory() : err;
}
