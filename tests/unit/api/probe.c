/* probe.c: see probe.h. */
#include "embed.h"

probe_state probe;

int probe_reset(void **state)
{
    (void)state;
    probe = (probe_state){.allows_any_thread = true};
    sem_init(&probe.held, 0, 0);
    sem_init(&probe.resume, 0, 0);
    return 0;
}

TRITONSERVER_Error *probe_stage(char letter, void *subject)
{
    /* One model may load while another is destroyed. */
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&lock);
    size_t count = strlen(probe.stages);
    if (count + 1 < sizeof probe.stages)
        probe.stages[count] = letter;
    pthread_mutex_unlock(&lock);
    if (letter == probe.failing_stage)
        return TRITONSERVER_ErrorNew(TRITONSERVER_ERROR_INTERNAL, "the probe failed");
    if (probe.on_stage)
        EMBED_TRY(probe.on_stage(letter, subject));
    TRITONSERVER_Server *server;
    if (letter == 'M') /* as each backend does that is built on NVIDIA's utilities */
        must(TRITONBACKEND_ModelServer(subject, &server));
    return letter == 'M' && probe.allows_any_thread ? WHELK_ModelAllowAnyThread(subject) : NULL;
}

static int32_t value_of(TRITONBACKEND_Request *request)
{
    TRITONBACKEND_Input *input;
    const void *data;
    TRITONSERVER_BufferAttributes *attributes;
    must(TRITONBACKEND_RequestInput(request, "x", &input));
    must(TRITONBACKEND_InputBufferAttributes(input, 0, &data, &attributes));
    return *(const int32_t *)data;
}

static TRITONSERVER_Error *fill(TRITONBACKEND_Response *response, int32_t value, uint32_t count)
{
    TRITONBACKEND_Output *output;
    void *data;
    TRITONSERVER_Error *err = TRITONBACKEND_ResponseOutput(
        response, &output, "y", TRITONSERVER_TYPE_INT32, (int64_t[]){1, 2}, 2);
    if (err)
        return err;
    err = TRITONBACKEND_OutputBuffer(output, &data, 2 * sizeof value,
                                     &(TRITONSERVER_MemoryType){TRITONSERVER_MEMORY_CPU},
                                     &(int64_t){0});
    if (!err)
        memcpy(data, (int32_t[]){value, (int32_t)count}, 2 * sizeof value);
    return err;
}

/* Fails only if it can make no response, and has then done nothing. */
static TRITONSERVER_Error *answer(TRITONBACKEND_ModelInstance *instance,
                                  TRITONBACKEND_Request *request, uint32_t count)
{
    TRITONBACKEND_Response *response;
    TRITONSERVER_Error *err = TRITONBACKEND_ResponseNew(&response, request);
    if (err)
        return err;
    err = fill(response, value_of(request), count);
    must(TRITONBACKEND_ModelInstanceReportStatistics(instance, request, !err, 0, 0, 0, 0));
    must(TRITONBACKEND_ResponseSend(response, TRITONSERVER_RESPONSE_COMPLETE_FINAL, err));
    must(TRITONBACKEND_RequestRelease(request, TRITONSERVER_REQUEST_RELEASE_ALL));
    if (err)
        TRITONSERVER_ErrorDelete(err);
    return NULL;
}

void probe_answer_lent(void)
{
    must(answer(probe.instance, probe.request, 1));
}

static void hold(void)
{
    sem_post(&probe.held);
    await(&probe.resume);
}

TRITONSERVER_Error *probe_execute(TRITONBACKEND_ModelInstance *instance,
                                  TRITONBACKEND_Request **requests, uint32_t count)
{
    TRITONSERVER_Error *err;
    probe.thread = pthread_self();
    switch (value_of(requests[0])) {
    case PROBE_HOLD:
        hold();
        break;
    case PROBE_HOLD_EXTRA:
        if (WHELK_ModelInstanceIsExtra(instance))
            hold();
        break;
    case PROBE_REFUSE:
        return TRITONSERVER_ErrorNew(TRITONSERVER_ERROR_UNSUPPORTED, "the probe refused");
    case PROBE_SLOW:
        nanosleep(&(struct timespec){.tv_nsec = 30000000}, NULL);
        break;
    case PROBE_DETACH:
        must(TRITONBACKEND_ResponseFactoryNew(&probe.factory, requests[0]));
        return TRITONBACKEND_RequestRelease(requests[0], TRITONSERVER_REQUEST_RELEASE_ALL);
    case PROBE_LEND:
        probe.request = requests[0];
        probe.instance = instance;
        sem_post(&probe.held);
        return NULL;
    case PROBE_STARVE:
        fail_allocation(probe.starve_at);
        err = answer(instance, requests[0], count);
        must(TRITONBACKEND_ModelInstanceReportBatchStatistics(instance, count, 0, 0, 0, 0));
        probe.starved = allocation_failed();
        sem_post(&probe.held);
        return err;
    default:
        break;
    }
    for (uint32_t i = 0; i < count; i++)
        must(answer(instance, requests[i], count));
    return NULL;
}
