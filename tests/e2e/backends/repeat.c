/* repeat.c: a decoupled backend that answers a request once for each element of its input IN.
 * harness/repeat.py describes its tensors and options.
 *
 * It uses nothing but Triton's backend API, so that it loads in Triton too. A call that the server
 * must not fail aborts the process, which fails the test. */
#include <jansson.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "plugin.h"
#include "triton/core/tritonbackend.h"

enum option {
    FAIL_AT,
    GO_ON,
    FINAL_WITH_LAST,
    WIDTH,
    OPTION_COUNT
};

static const struct {
    const char *name;
    int64_t initial;
} options[OPTION_COUNT] = {
    [FAIL_AT] = {"fail_at", -1},
    [GO_ON] = {"go_on", 0},
    [FINAL_WITH_LAST] = {"final_with_last", 0},
    [WIDTH] = {"width", 1},
};

typedef struct {
    uint32_t *values;
    size_t count;
} vector;

/* All that a request's thread needs, since the request may be released before the thread ends. */
typedef struct job {
    struct job *next;
    pthread_t thread;
    atomic_bool done;
    TRITONBACKEND_ResponseFactory *factory;
    char *id;
    vector in, delays_ms;
    bool wants_out, wants_index;
    int64_t options[OPTION_COUNT];
} job;

typedef struct {
    int64_t options[OPTION_COUNT];
    job *jobs; /* whose threads have not been joined */
} repeater;

/* ---- Responding ---- */

/* Returns false as soon as the request is cancelled. */
static bool pause_for(TRITONBACKEND_ResponseFactory *factory, uint32_t time_ms)
{
    for (uint64_t end = now_ns() + time_ms * UINT64_C(1000000);;) {
        bool cancelled;
        must(TRITONBACKEND_ResponseFactoryIsCancelled(factory, &cancelled));
        if (cancelled || now_ns() >= end)
            return !cancelled;
        nanosleep(&(struct timespec){.tv_nsec = 1000000}, NULL);
    }
}

static TRITONSERVER_Error *add_output(TRITONBACKEND_Response *response, const char *name,
                                      TRITONSERVER_DataType type, uint32_t value, int64_t width)
{
    TRITONBACKEND_Output *output;
    void *buffer;
    TRITONSERVER_MemoryType memory = TRITONSERVER_MEMORY_CPU;
    int64_t device = 0;
    TRITONSERVER_Error *err =
        TRITONBACKEND_ResponseOutput(response, &output, name, type, &width, 1);
    if (!err)
        err = TRITONBACKEND_OutputBuffer(output, &buffer, (uint64_t)width * sizeof value, &memory,
                                         &device);
    for (int64_t i = 0; !err && i < width; i++)
        memcpy((char *)buffer + (size_t)i * sizeof value, &value, sizeof value);
    return err;
}

/* Takes err. */
static void send_response(TRITONBACKEND_Response *response, bool final, TRITONSERVER_Error *err)
{
    must(TRITONBACKEND_ResponseSend(response, final ? TRITONSERVER_RESPONSE_COMPLETE_FINAL : 0,
                                    err));
    if (err)
        TRITONSERVER_ErrorDelete(err);
}

/* Returns whether the response was the final one. */
static bool respond(const job *work, uint32_t index)
{
    bool going =
        pause_for(work->factory, work->delays_ms.count ? work->delays_ms.values[index] : 0);
    TRITONBACKEND_Response *response;
    must(TRITONBACKEND_ResponseNewFromFactory(&response, work->factory));
    if (!going) {
        fprintf(stderr, "repeat backend: '%s' was cancelled after %u responses\n", work->id, index);
        send_response(response, true,
                      TRITONSERVER_ErrorNew(TRITONSERVER_ERROR_CANCELLED, "repeat was cancelled"));
        return true;
    }

    TRITONSERVER_Error *err = NULL;
    if (index == work->options[FAIL_AT])
        err = TRITONSERVER_ErrorNew(TRITONSERVER_ERROR_INTERNAL, "repeat was told to fail");
    if (!err && work->wants_out)
        err = add_output(response, "OUT", TRITONSERVER_TYPE_INT32, work->in.values[index],
                         work->options[WIDTH]);
    if (!err && work->wants_index)
        err = add_output(response, "IDX", TRITONSERVER_TYPE_UINT32, index, 1);
    bool final = (err && !work->options[GO_ON]) ||
                 (work->options[FINAL_WITH_LAST] && index + 1 == work->in.count);
    send_response(response, final, err);
    return final;
}

static void *run(void *argument)
{
    job *work = argument;
    bool ended = false;
    if (work->delays_ms.count && work->delays_ms.count != work->in.count) {
        TRITONBACKEND_Response *response;
        must(TRITONBACKEND_ResponseNewFromFactory(&response, work->factory));
        send_response(response, true,
                      TRITONSERVER_ErrorNew(TRITONSERVER_ERROR_INVALID_ARG,
                                            "expected IN and DELAY shape to match"));
        ended = true;
    }
    for (uint32_t i = 0; !ended && i < work->in.count; i++)
        ended = respond(work, i);
    if (!ended)
        must(TRITONBACKEND_ResponseFactorySendFlags(work->factory,
                                                    TRITONSERVER_RESPONSE_COMPLETE_FINAL));
    must(TRITONBACKEND_ResponseFactoryDelete(work->factory));
    atomic_store(&work->done, true);
    return NULL;
}

/* ---- Reading a request ---- */

/* A copy, which is empty if the request has no such input. */
static vector read_input(TRITONBACKEND_Request *request, const char *name)
{
    TRITONBACKEND_Input *input;
    TRITONSERVER_Error *err = TRITONBACKEND_RequestInput(request, name, &input);
    if (err) {
        TRITONSERVER_ErrorDelete(err);
        return (vector){0};
    }
    uint64_t size, copied = 0;
    uint32_t piece_count;
    must(TRITONBACKEND_InputProperties(input, NULL, NULL, NULL, NULL, &size, &piece_count));
    vector copy = {.values = calloc(1, size + sizeof(uint32_t)), .count = size / sizeof(uint32_t)};
    require(copy.values, "no memory");
    for (uint32_t i = 0; i < piece_count && copied < size; i++) {
        const void *piece;
        uint64_t piece_size;
        TRITONSERVER_MemoryType memory = TRITONSERVER_MEMORY_CPU;
        int64_t device = 0;
        must(TRITONBACKEND_InputBuffer(input, i, &piece, &piece_size, &memory, &device));
        memcpy((char *)copy.values + copied, piece, piece_size);
        copied += piece_size;
    }
    return copy;
}

static void read_options(TRITONBACKEND_Request *request, job *work)
{
    uint32_t count;
    must(TRITONBACKEND_RequestParameterCount(request, &count));
    for (uint32_t i = 0; i < count; i++) {
        const char *key;
        TRITONSERVER_ParameterType type;
        const void *value;
        must(TRITONBACKEND_RequestParameter(request, i, &key, &type, &value));
        for (size_t option = 0; option < OPTION_COUNT; option++) {
            if (strcmp(key, options[option].name) != 0)
                continue;
            if (type == TRITONSERVER_PARAMETER_INT)
                work->options[option] = *(const int64_t *)value;
            else if (type == TRITONSERVER_PARAMETER_BOOL)
                work->options[option] = *(const bool *)value;
        }
    }
}

static job *job_new(const repeater *state, TRITONBACKEND_Request *request)
{
    job *work = calloc(1, sizeof *work);
    require(work, "no memory");
    const char *text;
    must(TRITONBACKEND_RequestId(request, &text));
    work->id = strdup(text);
    require(work->id, "no memory");
    work->in = read_input(request, "IN");
    work->delays_ms = read_input(request, "DELAY");
    memcpy(work->options, state->options, sizeof work->options);
    read_options(request, work);

    uint32_t count;
    must(TRITONBACKEND_RequestOutputCount(request, &count));
    for (uint32_t i = 0; i < count; i++) {
        must(TRITONBACKEND_RequestOutputName(request, i, &text));
        work->wants_out |= strcmp(text, "OUT") == 0;
        work->wants_index |= strcmp(text, "IDX") == 0;
    }
    must(TRITONBACKEND_ResponseFactoryNew(&work->factory, request));
    return work;
}

static void join_jobs(repeater *state, bool all)
{
    for (job **link = &state->jobs, *work; (work = *link);) {
        if (!all && !atomic_load(&work->done)) {
            link = &work->next;
            continue;
        }
        *link = work->next;
        pthread_join(work->thread, NULL);
        free(work->id);
        free(work->in.values);
        free(work->delays_ms.values);
        free(work);
    }
}

static void wait_before_release(TRITONBACKEND_Request *request)
{
    vector wait_ms = read_input(request, "WAIT");
    TRITONBACKEND_ResponseFactory *factory;
    must(TRITONBACKEND_ResponseFactoryNew(&factory, request));
    pause_for(factory, wait_ms.count ? wait_ms.values[0] : 0);
    must(TRITONBACKEND_ResponseFactoryDelete(factory));
    free(wait_ms.values);
}

/* ---- Entry points ---- */

TRITONSERVER_Error *TRITONBACKEND_ModelInstanceInitialize(TRITONBACKEND_ModelInstance *instance)
{
    TRITONBACKEND_Model *model;
    TRITONSERVER_Message *message;
    const char *text;
    size_t size;
    must(TRITONBACKEND_ModelInstanceModel(instance, &model));
    must(TRITONBACKEND_ModelConfig(model, 1, &message));
    must(TRITONSERVER_MessageSerializeToJson(message, &text, &size));
    json_t *config = json_loadb(text, size, 0, NULL);

    repeater *state = calloc(1, sizeof *state);
    require(state, "no memory");
    for (size_t i = 0; i < OPTION_COUNT; i++) {
        bool is_set = !json_unpack(config, "{s:{s:{s:s}}}", "parameters", options[i].name,
                                   "string_value", &text);
        state->options[i] = is_set ? strtoll(text, NULL, 10) : options[i].initial;
    }
    json_decref(config);
    must(TRITONSERVER_MessageDelete(message));
    return TRITONBACKEND_ModelInstanceSetState(instance, state);
}

TRITONSERVER_Error *TRITONBACKEND_ModelInstanceFinalize(TRITONBACKEND_ModelInstance *instance)
{
    repeater *state;
    must(TRITONBACKEND_ModelInstanceState(instance, (void **)&state));
    join_jobs(state, true);
    free(state);
    return NULL;
}

TRITONSERVER_Error *TRITONBACKEND_ModelInstanceExecute(TRITONBACKEND_ModelInstance *instance,
                                                       TRITONBACKEND_Request **requests,
                                                       uint32_t request_count)
{
    repeater *state;
    must(TRITONBACKEND_ModelInstanceState(instance, (void **)&state));
    join_jobs(state, false);
    for (uint32_t i = 0; i < request_count; i++) {
        uint64_t start = now_ns();
        job *work = job_new(state, requests[i]);
        work->next = state->jobs;
        state->jobs = work;
        require(!pthread_create(&work->thread, NULL, run, work), "no thread");
        wait_before_release(requests[i]);

        uint64_t end = now_ns();
        must(TRITONBACKEND_ModelInstanceReportStatistics(instance, requests[i], true, start, start,
                                                         end, end));
        must(TRITONBACKEND_ModelInstanceReportBatchStatistics(instance, 1, start, start, end, end));
        must(TRITONBACKEND_RequestRelease(requests[i], TRITONSERVER_REQUEST_RELEASE_ALL));
    }
    return NULL;
}
