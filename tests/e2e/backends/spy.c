/* spy.c: a backend that tells on standard error what the server asks of it, and can be held or
 * failed at each stage. harness/spy.py is the other side. It answers INPUT0 as OUTPUT0. */
#define WHELK_OPTIONAL
#include "plugin.h"
#include "whelk/whelk.h"

#include <jansson.h>
#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

static bool is_marked(const char *order, const char *stage, const char *name)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s-%s-%s", getenv("SPY_FOLDER"), order, stage, name);
    return access(path, F_OK) == 0;
}

/* Takes requests, which may be NULL. */
static TRITONSERVER_Error *pass(const char *stage, const char *name, json_t *requests)
{
    char thread[16] = "";
    cpu_set_t cores;
    prctl(PR_GET_NAME, thread);
    int core_count = sched_getaffinity(0, sizeof cores, &cores) ? 0 : CPU_COUNT(&cores);
    json_t *event =
        json_pack("{ss ss ss si si so?}", "stage", stage, "name", name, "thread", thread, "tid",
                  (int)syscall(SYS_gettid), "cores", core_count, "requests", requests);
    char *text = json_dumps(event, JSON_COMPACT);
    fprintf(stderr, "spy: %s\n", text);
    free(text);
    json_decref(event);

    while (is_marked("hold", stage, name))
        usleep(2000);
    if (is_marked("slow", stage, name))
        usleep(1000);
    if (is_marked("fail", stage, name))
        return TRITONSERVER_ErrorNew(TRITONSERVER_ERROR_INTERNAL, "the spy failed");
    return NULL;
}

static const char *backend_name(TRITONBACKEND_Backend *backend)
{
    const char *name;
    must(TRITONBACKEND_BackendName(backend, &name));
    return name;
}

static const char *model_name(TRITONBACKEND_Model *model)
{
    const char *name;
    must(TRITONBACKEND_ModelName(model, &name));
    return name;
}

static const char *instance_name(TRITONBACKEND_ModelInstance *instance)
{
    const char *name;
    must(TRITONBACKEND_ModelInstanceName(instance, &name));
    return name;
}

TRITONSERVER_Error *TRITONBACKEND_Initialize(TRITONBACKEND_Backend *backend)
{
    return pass("open", backend_name(backend), NULL);
}

TRITONSERVER_Error *TRITONBACKEND_Finalize(TRITONBACKEND_Backend *backend)
{
    return pass("close", backend_name(backend), NULL);
}

TRITONSERVER_Error *TRITONBACKEND_GetBackendAttribute(TRITONBACKEND_Backend *backend,
                                                      TRITONBACKEND_BackendAttribute *attributes)
{
    return TRITONBACKEND_BackendAttributeSetParallelModelInstanceLoading(
        attributes, is_marked("parallel", "open", backend_name(backend)));
}

TRITONSERVER_Error *TRITONBACKEND_ModelInitialize(TRITONBACKEND_Model *model)
{
    if (WHELK_ModelAllowAnyThread && is_marked("anywhere", "load", model_name(model)))
        must(WHELK_ModelAllowAnyThread(model));
    return pass("load", model_name(model), NULL);
}

TRITONSERVER_Error *TRITONBACKEND_ModelFinalize(TRITONBACKEND_Model *model)
{
    return pass("unload", model_name(model), NULL);
}

TRITONSERVER_Error *TRITONBACKEND_ModelInstanceInitialize(TRITONBACKEND_ModelInstance *instance)
{
    return pass("start", instance_name(instance), NULL);
}

TRITONSERVER_Error *TRITONBACKEND_ModelInstanceFinalize(TRITONBACKEND_ModelInstance *instance)
{
    return pass("stop", instance_name(instance), NULL);
}

typedef struct {
    const char *name;
    TRITONSERVER_DataType type;
    const int64_t *shape;
    uint32_t rank;
    uint64_t size;
    unsigned char *data; /* on the heap */
} tensor;

static tensor read_input(TRITONBACKEND_Request *request, uint32_t index)
{
    tensor read;
    TRITONBACKEND_Input *input;
    uint32_t piece_count;
    must(TRITONBACKEND_RequestInputByIndex(request, index, &input));
    must(TRITONBACKEND_InputProperties(input, &read.name, &read.type, &read.shape, &read.rank,
                                       &read.size, &piece_count));
    read.data = calloc(read.size + 1, 1);
    for (uint64_t i = 0, at = 0, size; i < piece_count; i++, at += size) {
        const void *piece;
        must(TRITONBACKEND_InputBuffer(input, (uint32_t)i, &piece, &size,
                                       &(TRITONSERVER_MemoryType){TRITONSERVER_MEMORY_CPU},
                                       &(int64_t){0}));
        memcpy(read.data + at, piece, size);
    }
    return read;
}

static json_t *describe(const tensor *input)
{
    json_t *shape = json_array();
    for (uint32_t i = 0; i < input->rank; i++)
        json_array_append_new(shape, json_integer(input->shape[i]));
    char *hex = calloc(2 * input->size + 1, 1);
    for (uint64_t i = 0; i < input->size; i++)
        snprintf(hex + 2 * i, 3, "%02x", input->data[i]);
    json_t *result = json_pack("[s o s]", TRITONSERVER_DataTypeString(input->type), shape, hex);
    free(hex);
    return result;
}

static uint32_t input_count(TRITONBACKEND_Request *request)
{
    uint32_t count;
    must(TRITONBACKEND_RequestInputCount(request, &count));
    return count;
}

static void answer(TRITONBACKEND_ModelInstance *instance, TRITONBACKEND_Request *request)
{
    TRITONBACKEND_Response *response;
    must(TRITONBACKEND_ResponseNew(&response, request));
    for (uint32_t i = 0; i < input_count(request); i++) {
        tensor input = read_input(request, i);
        if (strcmp(input.name, "INPUT0") == 0) {
            TRITONBACKEND_Output *output;
            void *buffer;
            must(TRITONBACKEND_ResponseOutput(response, &output, "OUTPUT0", input.type, input.shape,
                                              input.rank));
            must(TRITONBACKEND_OutputBuffer(output, &buffer, input.size,
                                            &(TRITONSERVER_MemoryType){TRITONSERVER_MEMORY_CPU},
                                            &(int64_t){0}));
            memcpy(buffer, input.data, input.size);
        }
        free(input.data);
    }
    must(TRITONBACKEND_ModelInstanceReportStatistics(instance, request, true, 0, 0, 0, 0));
    must(TRITONBACKEND_ResponseSend(response, TRITONSERVER_RESPONSE_COMPLETE_FINAL, NULL));
    must(TRITONBACKEND_RequestRelease(request, TRITONSERVER_REQUEST_RELEASE_ALL));
}

TRITONSERVER_Error *TRITONBACKEND_ModelInstanceExecute(TRITONBACKEND_ModelInstance *instance,
                                                       TRITONBACKEND_Request **requests,
                                                       uint32_t request_count)
{
    json_t *seen = json_array();
    for (uint32_t i = 0; i < request_count; i++) {
        json_t *inputs = json_object();
        for (uint32_t j = 0; j < input_count(requests[i]); j++) {
            tensor input = read_input(requests[i], j);
            json_object_set_new(inputs, input.name, describe(&input));
            free(input.data);
        }
        json_array_append_new(seen, inputs);
    }
    TRITONSERVER_Error *err = pass("execute", instance_name(instance), seen);
    if (err)
        return err;
    for (uint32_t i = 0; i < request_count; i++)
        answer(instance, requests[i]);
    return TRITONBACKEND_ModelInstanceReportBatchStatistics(instance, request_count, 0, 0, 0, 0);
}
