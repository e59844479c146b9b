/* witness.c: a backend that shows what an ensemble gave its step, and sets response parameters.
 *
 * OUTPUT0, BYTES [1], is "ID FLAGS TIMEOUT": the sequence's id and flags, and the timeout in
 * microseconds. A request parameter "MODEL.NAME", where MODEL is the model's name, becomes the
 * response parameter NAME. But "MODEL.omit" leaves the output out, and "MODEL.mute" the response.
 *
 * It uses nothing but Triton's backend API, so that it loads in Triton too. A call that the server
 * must not fail aborts the process, which fails the test. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "plugin.h"
#include "triton/core/tritonbackend.h"

static void describe(TRITONBACKEND_Request *request, TRITONBACKEND_Response *response)
{
    uint32_t flags;
    uint64_t number, timeout_us;
    char digits[24], text[256];
    const char *id = digits;
    TRITONSERVER_Error *is_text = TRITONBACKEND_RequestCorrelationId(request, &number);
    if (is_text) {
        TRITONSERVER_ErrorDelete(is_text);
        must(TRITONBACKEND_RequestCorrelationIdString(request, &id));
    } else {
        snprintf(digits, sizeof digits, "%" PRIu64, number);
    }
    must(TRITONBACKEND_RequestFlags(request, &flags));
    must(TRITONBACKEND_InferenceRequestTimeoutMicroseconds(request, &timeout_us));
    uint32_t length =
        (uint32_t)snprintf(text, sizeof text, "%.200s %u %" PRIu64, id, flags, timeout_us);

    TRITONBACKEND_Output *output;
    void *buffer;
    TRITONSERVER_MemoryType memory = TRITONSERVER_MEMORY_CPU;
    int64_t device = 0;
    must(TRITONBACKEND_ResponseOutput(response, &output, "OUTPUT0", TRITONSERVER_TYPE_BYTES,
                                      (int64_t[]){1}, 1));
    must(TRITONBACKEND_OutputBuffer(output, &buffer, sizeof length + length, &memory, &device));
    memcpy(buffer, &length, sizeof length);
    memcpy((char *)buffer + sizeof length, text, length);
}

static void answer(const char *model, TRITONBACKEND_Request *request)
{
    TRITONBACKEND_Response *response;
    must(TRITONBACKEND_ResponseNew(&response, request));
    bool omits = false, is_mute = false;
    uint32_t count;
    must(TRITONBACKEND_RequestParameterCount(request, &count));
    for (uint32_t i = 0; i < count; i++) {
        const char *key;
        TRITONSERVER_ParameterType type;
        const void *value;
        must(TRITONBACKEND_RequestParameter(request, i, &key, &type, &value));
        if (strncmp(key, model, strlen(model)) != 0 || key[strlen(model)] != '.')
            continue;
        const char *name = key + strlen(model) + 1;
        if (strcmp(name, "omit") == 0)
            omits = true;
        else if (strcmp(name, "mute") == 0)
            is_mute = true;
        else if (type == TRITONSERVER_PARAMETER_STRING)
            must(TRITONBACKEND_ResponseSetStringParameter(response, name, value));
        else if (type == TRITONSERVER_PARAMETER_INT)
            must(TRITONBACKEND_ResponseSetIntParameter(response, name, *(const int64_t *)value));
        else if (type == TRITONSERVER_PARAMETER_BOOL)
            must(TRITONBACKEND_ResponseSetBoolParameter(response, name, *(const bool *)value));
    }
    if (!omits)
        describe(request, response);
    if (!is_mute) {
        must(TRITONBACKEND_ResponseSend(response, TRITONSERVER_RESPONSE_COMPLETE_FINAL, NULL));
        return;
    }
    TRITONBACKEND_ResponseFactory *factory;
    must(TRITONBACKEND_ResponseDelete(response));
    must(TRITONBACKEND_ResponseFactoryNew(&factory, request));
    must(TRITONBACKEND_ResponseFactorySendFlags(factory, TRITONSERVER_RESPONSE_COMPLETE_FINAL));
    must(TRITONBACKEND_ResponseFactoryDelete(factory));
}

TRITONSERVER_Error *TRITONBACKEND_ModelInstanceExecute(TRITONBACKEND_ModelInstance *instance,
                                                       TRITONBACKEND_Request **requests,
                                                       const uint32_t request_count)
{
    TRITONBACKEND_Model *model;
    const char *name;
    must(TRITONBACKEND_ModelInstanceModel(instance, &model));
    must(TRITONBACKEND_ModelName(model, &name));
    for (uint32_t i = 0; i < request_count; i++) {
        answer(name, requests[i]);
        must(TRITONBACKEND_RequestRelease(requests[i], TRITONSERVER_REQUEST_RELEASE_ALL));
    }
    return NULL;
}
