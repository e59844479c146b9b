/* countdown.c: a backend for iterative sequences. For INPUT0 = N it answers N - 1, N - 2, ... 0,
 * one response for each execution, and keeps the count in the implicit state LEFT. With a negative
 * N it goes on for hours. OUTPUT0 is the count, the size of the batch, START and the control ID.
 *
 * It releases a request before it responds and reports statistics, as Triton's examples do, and
 * uses nothing but Triton's backend API. A call that the server must not fail aborts the process,
 * which fails the test. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "plugin.h"
#include "triton/core/tritonbackend.h"

static int32_t read_input(TRITONBACKEND_Request *request, const char *name)
{
    TRITONBACKEND_Input *input;
    const void *data;
    uint64_t size;
    TRITONSERVER_MemoryType memory = TRITONSERVER_MEMORY_CPU;
    int64_t device = 0;
    int32_t value;
    must(TRITONBACKEND_RequestInput(request, name, &input));
    must(TRITONBACKEND_InputBuffer(input, 0, &data, &size, &memory, &device));
    memcpy(&value, data, sizeof value);
    return value;
}

static void keep(TRITONBACKEND_Request *request, int32_t left)
{
    TRITONBACKEND_State *state;
    void *buffer;
    TRITONSERVER_MemoryType memory = TRITONSERVER_MEMORY_CPU;
    int64_t device = 0;
    must(TRITONBACKEND_StateNew(&state, request, "STILL_LEFT", TRITONSERVER_TYPE_INT32,
                                (int64_t[]){1, 1}, 2));
    must(TRITONBACKEND_StateBuffer(state, &buffer, sizeof left, &memory, &device));
    memcpy(buffer, &left, sizeof left);
    must(TRITONBACKEND_StateUpdate(state));
}

static void step(TRITONBACKEND_ModelInstance *instance, TRITONBACKEND_Request *request,
                 uint32_t batch_size)
{
    int32_t starts = read_input(request, "START");
    bool is_ready = read_input(request, "READY");
    int32_t left = is_ready ? read_input(request, starts ? "INPUT0" : "LEFT") - 1 : 0;
    int32_t values[] = {left, (int32_t)batch_size, starts, read_input(request, "ID")};
    keep(request, left);

    TRITONBACKEND_Response *response;
    TRITONBACKEND_Output *output;
    void *buffer;
    TRITONSERVER_MemoryType memory = TRITONSERVER_MEMORY_CPU;
    int64_t device = 0;
    must(TRITONBACKEND_ResponseNew(&response, request));
    must(TRITONBACKEND_ResponseOutput(response, &output, "OUTPUT0", TRITONSERVER_TYPE_INT32,
                                      (int64_t[]){1, 4}, 2));
    must(TRITONBACKEND_OutputBuffer(output, &buffer, sizeof values, &memory, &device));
    memcpy(buffer, values, sizeof values);

    TRITONSERVER_Error *err =
        left ? TRITONBACKEND_RequestRelease(request, TRITONSERVER_REQUEST_RELEASE_RESCHEDULE)
             : NULL;
    bool is_last = !left || err;
    if (is_last)
        must(TRITONBACKEND_RequestRelease(request, TRITONSERVER_REQUEST_RELEASE_ALL));
    if (left < 0)
        usleep(1000);
    must(TRITONBACKEND_ResponseSend(response, is_last ? TRITONSERVER_RESPONSE_COMPLETE_FINAL : 0,
                                    err));
    if (err)
        TRITONSERVER_ErrorDelete(err);
    else if (is_ready && is_last)
        must(TRITONBACKEND_ModelInstanceReportStatistics(instance, request, true, 0, 0, 0, 0));
}

TRITONSERVER_Error *TRITONBACKEND_ModelInstanceExecute(TRITONBACKEND_ModelInstance *instance,
                                                       TRITONBACKEND_Request **requests,
                                                       uint32_t request_count)
{
    for (uint32_t i = 0; i < request_count; i++)
        step(instance, requests[i], request_count);
    return NULL;
}
