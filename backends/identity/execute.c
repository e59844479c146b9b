/* execute.c: answers a batch, one request after another.
 * Once Execute returns NULL the requests are ours: each must get a final response and be released,
 * whatever goes wrong. A request's own error goes in its response, and harms no other. */
#include "identity.h"

#include <string.h>
#include <time.h>

/* The clock of the server's statistics and traces. */
static uint64_t now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

/* The caller of the server owns the memory, and decides where it is. */
static TRITONSERVER_Error *add_output(TRITONBACKEND_Response *response, const identity_pair *pair,
                                      const int64_t *dims, uint32_t rank, uint64_t size,
                                      void **data)
{
    TRITONBACKEND_Output *output;
    TRY(TRITONBACKEND_ResponseOutput(response, &output, pair->output, pair->type, dims, rank));
    TRITONSERVER_MemoryType memory = TRITONSERVER_MEMORY_CPU;
    int64_t device = 0;
    TRY(TRITONBACKEND_OutputBuffer(output, data, size, &memory, &device));
    if (size == 0 || (*data && memory != TRITONSERVER_MEMORY_GPU))
        return NULL;
    return identity_error(TRITONSERVER_ERROR_UNSUPPORTED, "output '%s' got no CPU memory",
                          pair->output);
}

/* An input may come in several pieces. */
static TRITONSERVER_Error *copy_input(TRITONBACKEND_Input *input, const identity_pair *pair,
                                      TRITONBACKEND_Response *response)
{
    const int64_t *dims;
    uint32_t rank, piece_count;
    uint64_t size;
    void *data;
    TRY(TRITONBACKEND_InputProperties(input, NULL, NULL, &dims, &rank, &size, &piece_count));
    TRY(add_output(response, pair, dims, rank, size, &data));
    for (uint64_t i = 0, done = 0; i < piece_count && done < size; i++) {
        const void *piece;
        uint64_t piece_size;
        TRITONSERVER_MemoryType memory = TRITONSERVER_MEMORY_CPU;
        int64_t device = 0;
        TRY(TRITONBACKEND_InputBuffer(input, (uint32_t)i, &piece, &piece_size, &memory, &device));
        if (memory == TRITONSERVER_MEMORY_GPU)
            return identity_error(TRITONSERVER_ERROR_UNSUPPORTED, "input '%s' is in GPU memory",
                                  pair->input);
        memcpy((char *)data + done, piece, piece_size);
        done += piece_size;
    }
    return NULL;
}

/* A BYTES element is a 4-byte length and that many bytes, so zeros are empty strings. */
static TRITONSERVER_Error *add_zeros(const identity_model *model, const identity_pair *pair,
                                     int64_t batch_size, TRITONBACKEND_Response *response)
{
    int64_t dims[MAX_RANK + 1] = {batch_size};
    uint32_t rank = pair->rank + model->batches;
    memcpy(dims + model->batches, pair->dims, pair->rank * sizeof *dims);
    uint64_t size =
        pair->type == TRITONSERVER_TYPE_BYTES ? 4 : TRITONSERVER_DataTypeByteSize(pair->type);
    for (uint32_t i = 0; i < rank; i++)
        if (__builtin_mul_overflow(size, (uint64_t)dims[i], &size))
            return identity_error(TRITONSERVER_ERROR_INVALID_ARG, "output '%s' is too large",
                                  pair->output);
    void *data;
    TRY(add_output(response, pair, dims, rank, size, &data));
    if (size)
        memset(data, 0, size);
    return NULL;
}

static TRITONSERVER_Error *add_answer(const identity_model *model, TRITONBACKEND_Request *request,
                                      const char *output, int64_t batch_size,
                                      TRITONBACKEND_Response *response)
{
    const identity_pair *pair = model->pairs;
    while (strcmp(pair->output, output) != 0) /* the server has checked that there is one */
        pair++;
    TRITONBACKEND_Input *input;
    TRITONSERVER_Error *absent = TRITONBACKEND_RequestInput(request, pair->input, &input);
    if (!absent)
        return copy_input(input, pair, response);
    TRITONSERVER_ErrorDelete(absent);
    return add_zeros(model, pair, batch_size, response);
}

static TRITONSERVER_Error *measure(const identity_model *model, TRITONBACKEND_Request *request,
                                   int64_t *batch_size)
{
    uint32_t count;
    TRY(TRITONBACKEND_RequestInputCount(request, &count));
    for (uint32_t i = 0; i < count; i++) {
        TRITONBACKEND_Input *input;
        const int64_t *dims;
        uint32_t rank;
        uint64_t size;
        TRY(TRITONBACKEND_RequestInputByIndex(request, i, &input));
        TRY(TRITONBACKEND_InputProperties(input, NULL, NULL, &dims, &rank, &size, NULL));
        if (model->batches && i == 0 && rank)
            *batch_size = dims[0];
        if (model->input_bytes)
            TRY(TRITONSERVER_MetricIncrement(model->input_bytes, (double)size));
    }
    return NULL;
}

static void note(TRITONSERVER_InferenceTrace *trace, const char *name)
{
    identity_warn(TRITONSERVER_InferenceTraceReportActivity(trace, now_ns(), name));
}

/* Two activities named X_START and X_END make a span. Any other is an event. */
static void show_tracing(const identity_model *model, TRITONSERVER_InferenceTrace *trace)
{
    note(trace, "CUSTOM_ACTIVITY_START");
    note(trace, "CUSTOM_ACTIVITY_END");
    note(trace, "CUSTOM_SINGLE_ACTIVITY");
    char name[48];
    for (long depth = 0; depth < model->nested_spans; depth++) {
        (void)snprintf(name, sizeof name, "CUSTOM_ACTIVITY%ld_START", depth);
        note(trace, name);
        if (depth % model->spans_per_event == 0)
            note(trace, "CUSTOM_SINGLE_ACTIVITY");
    }
    for (long depth = model->nested_spans; depth-- > 0;) {
        (void)snprintf(name, sizeof name, "CUSTOM_ACTIVITY%ld_END", depth);
        note(trace, name);
    }
}

static TRITONSERVER_Error *fill_response(const identity_model *model,
                                         TRITONBACKEND_Request *request,
                                         TRITONBACKEND_Response *response, int64_t *batch_size)
{
    TRY(measure(model, request, batch_size));
    TRITONSERVER_InferenceTrace *trace = NULL;
    if (model->traces)
        TRY(TRITONBACKEND_RequestTrace(request, &trace));
    if (trace)
        show_tracing(model, trace);

    uint32_t count; /* of all outputs, if the caller named none */
    TRY(TRITONBACKEND_RequestOutputCount(request, &count));
    for (uint32_t i = 0; i < count; i++) {
        const char *name;
        TRY(TRITONBACKEND_RequestOutputName(request, i, &name));
        TRY(add_answer(model, request, name, *batch_size, response));
    }
    return NULL;
}

/* Without a response there is no way to say why, but the caller's wait must still end. */
static TRITONSERVER_Error *end_unanswered(TRITONBACKEND_Request *request)
{
    TRITONBACKEND_ResponseFactory *factory;
    TRY(TRITONBACKEND_ResponseFactoryNew(&factory, request));
    identity_warn(
        TRITONBACKEND_ResponseFactorySendFlags(factory, TRITONSERVER_RESPONSE_COMPLETE_FINAL));
    return TRITONBACKEND_ResponseFactoryDelete(factory);
}

/* Returns the request's batch size. */
static uint64_t answer(TRITONBACKEND_ModelInstance *instance, const identity_model *model,
                       TRITONBACKEND_Request *request, uint64_t start_ns)
{
    int64_t batch_size = 1;
    TRITONBACKEND_Response *response = NULL;
    TRITONSERVER_Error *error = TRITONBACKEND_ResponseNew(&response, request);
    if (!error)
        error = fill_response(model, request, response, &batch_size);

    /* Reported first, so that a caller who has the answer also finds it in the statistics. */
    uint64_t end_ns = now_ns();
    identity_warn(TRITONBACKEND_ModelInstanceReportStatistics(instance, request, !error, start_ns,
                                                              start_ns, end_ns, end_ns));
    /* Sending takes the response, and only borrows the error. */
    identity_warn(
        response ? TRITONBACKEND_ResponseSend(response, TRITONSERVER_RESPONSE_COMPLETE_FINAL, error)
                 : end_unanswered(request));
    if (error)
        TRITONSERVER_ErrorDelete(error);
    identity_warn(TRITONBACKEND_RequestRelease(request, TRITONSERVER_REQUEST_RELEASE_ALL));
    return (uint64_t)batch_size;
}

TRITONSERVER_Error *TRITONBACKEND_ModelInstanceExecute(TRITONBACKEND_ModelInstance *instance,
                                                       TRITONBACKEND_Request **requests,
                                                       uint32_t request_count)
{
    void *state;
    TRY(TRITONBACKEND_ModelInstanceState(instance, &state));
    const identity_instance *self = state;

    uint64_t start_ns = now_ns();
    identity_sleep(self->delay_ms);
    uint64_t batch_size = 0;
    for (uint32_t i = 0; i < request_count; i++)
        batch_size += answer(instance, self->model, requests[i], start_ns);
    uint64_t end_ns = now_ns();
    identity_warn(TRITONBACKEND_ModelInstanceReportBatchStatistics(instance, batch_size, start_ns,
                                                                   start_ns, end_ns, end_ns));
    return NULL;
}
