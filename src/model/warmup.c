/* warmup.c: see warmup.h. */
#include "model/warmup.h"

#include "base/clock.h"
#include "base/no_memory.h"
#include "base/problems.h"
#include "base/thread.h"
#include "model/instance.h"
#include "model/limiter.h"
#include "model/model.h"
#include "model/warmup_sample.h"
#include "telemetry/log.h"

#define LONG_WAIT_S 30

struct wk_warmup {
    wk_arena arena;
    wk_sample *samples;
    size_t count;
    wk_warmup_hook *hook;
    void *hook_data;
};

/* One execution of a sample. The backend may answer and release on any thread. */
typedef struct {
    pthread_mutex_t lock;
    pthread_cond_t changed;
    uint32_t unanswered; /* lock */
    uint32_t unreleased; /* lock */
    wk_error *error;     /* lock; the first */
} trial;

static wk_error *add_samples(wk_warmup *warmup, wk_model *model)
{
    const Inference__ModelConfig *config = wk_model_config(model);
    warmup->samples = wk_arena_array(&warmup->arena, config->n_model_warmup, sizeof(wk_sample));
    if (!warmup->samples)
        return wk_error_no_memory();
    for (size_t i = 0; i < config->n_model_warmup; i++)
        if (config->model_warmup[i]->batch_size)
            WK_CHECK(wk_sample_init(&warmup->samples[warmup->count++], model,
                                    config->model_warmup[i], &warmup->arena));
    return NULL;
}

wk_error *wk_warmup_new(wk_model *model, wk_warmup_hook *hook, void *hook_data, wk_warmup **out)
{
    *out = NULL;
    if (wk_model_config(model)->n_model_warmup == 0)
        return NULL;
    wk_warmup *warmup = malloc(sizeof *warmup);
    if (!warmup)
        return wk_error_no_memory();
    *warmup = (wk_warmup){.hook = hook, .hook_data = hook_data};
    wk_error *err = add_samples(warmup, model);
    if (err)
        wk_warmup_free(warmup);
    else
        *out = warmup;
    return err;
}

void wk_warmup_free(wk_warmup *warmup)
{
    if (!warmup)
        return;
    wk_arena_fini(&warmup->arena);
    free(warmup);
}

wk_error *wk_warmup_check(wk_model *model)
{
    wk_warmup *warmup;
    WK_TRY(wk_warmup_new(model, NULL, NULL, &warmup));
    wk_warmup_free(warmup);
    return NULL;
}

static void on_response(wk_response *response, uint32_t flags, void *data)
{
    trial *self = data;
    pthread_mutex_lock(&self->lock);
    if (response && response->error && !self->error)
        self->error = wk_error_copy(response->error);
    if (response)
        wk_response_free(response);
    if ((flags & TRITONSERVER_RESPONSE_COMPLETE_FINAL) && self->unanswered)
        self->unanswered--;
    pthread_cond_signal(&self->changed);
    pthread_mutex_unlock(&self->lock);
}

static void on_release(wk_request *request, uint32_t flags, void *data)
{
    (void)flags;
    trial *self = data;
    wk_request_free(request);
    pthread_mutex_lock(&self->lock);
    self->unreleased--;
    pthread_cond_signal(&self->changed);
    pthread_mutex_unlock(&self->lock);
}

static wk_error *make_request(trial *self, const wk_sample *sample, wk_model *model,
                              wk_request **out)
{
    WK_TRY(wk_sample_request(sample, model, out));
    wk_request *request = *out;
    request->receiver = (wk_receiver){
        .allocator = &wk_heap_allocator, .complete = on_response, .complete_data = self};
    request->release = on_release;
    request->release_data = self;
    WK_TRY(wk_request_begin(request));
    request->factory->has_responded = true; /* keeps it out of the first-response histogram */
    return NULL;
}

static void await_trial(trial *self, const wk_sample *sample, const wk_instance *instance)
{
    uint64_t warn_ns = wk_now_ns() + LONG_WAIT_S * WK_SECOND;
    pthread_mutex_lock(&self->lock);
    while (self->unanswered || self->unreleased) {
        if (wk_cond_wait_until(&self->changed, &self->lock, warn_ns))
            continue;
        WK_LOG_WARNING("instance '%s' has waited %d s for warmup sample '%s': its backend has yet "
                       "to send %u final responses and release %u requests",
                       instance->name, LONG_WAIT_S, sample->config->name, self->unanswered,
                       self->unreleased);
        warn_ns = WK_NEVER;
    }
    pthread_mutex_unlock(&self->lock);
}

static void execute(wk_instance *instance, wk_request **requests, uint32_t count)
{
    if (instance->permit)
        wk_permit_await(instance->permit);
    wk_instance_execute(instance, requests, count);
    if (instance->permit)
        wk_permit_withdraw(instance->permit);
}

static wk_error *run_once(const wk_warmup *warmup, const wk_sample *sample, wk_instance *instance)
{
    uint32_t count = sample->config->batch_size;
    wk_request **requests = (wk_request **)calloc(count, sizeof(wk_request *));
    if (!requests)
        return wk_error_no_memory();
    trial self = {.lock = PTHREAD_MUTEX_INITIALIZER, .unanswered = count, .unreleased = count};
    wk_cond_init(&self.changed);
    wk_error *err = NULL;
    for (uint32_t i = 0; i < count && !err; i++) {
        err = make_request(&self, sample, instance->model, &requests[i]);
        if (!err && warmup->hook)
            err = warmup->hook(warmup->hook_data, requests[i]);
    }
    if (err) {
        for (uint32_t i = 0; i < count && requests[i]; i++)
            wk_request_release(requests[i]);
    } else {
        execute(instance, requests, count);
        await_trial(&self, sample, instance);
        err = self.error;
    }
    pthread_cond_destroy(&self.changed);
    pthread_mutex_destroy(&self.lock);
    free((void *)requests);
    return err;
}

static wk_error *run_sample(const wk_warmup *warmup, const wk_sample *sample, wk_instance *instance)
{
    const char *name = sample->config->name;
    for (uint32_t done = 0; done < WK_MAX(sample->config->count, 1U); done++) {
        WK_LOG_VERBOSE("model '%s' instance %s is running warmup sample '%s' for iteration %u",
                       instance->model->info.name, instance->name, name, done + 1);
        wk_error *cause = run_once(warmup, sample, instance);
        if (cause) {
            wk_code code = wk_error_is_no_memory(cause) ? cause->code : WK_INVALID_ARG;
            wk_error *err =
                wk_errorf(code, "failed to run warmup sample '%s': %s; on instance '%s'", name,
                          cause->message, instance->name);
            wk_error_free(cause);
            return err;
        }
    }
    return NULL;
}

wk_error *wk_warmup_run(const wk_warmup *warmup, wk_instance *instance)
{
    for (size_t i = 0; warmup && i < warmup->count; i++) {
        instance->is_warming = true;
        WK_TRY(run_sample(warmup, &warmup->samples[i], instance));
    }
    return NULL;
}
