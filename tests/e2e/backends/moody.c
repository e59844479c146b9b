/* moody.c: a backend whose behaviour depends on its config, for whelk tune to find out. OUTPUT0 is
 * the first element of INPUT0, both FP32. The parameter "with_N" gives its mood with N instances.
 */
#include "plugin.h"
#include "triton/core/tritonbackend.h"

#include <jansson.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

#define SLOW_US 60000

static char mood[32];

static bool is(const char *name)
{
    return strcmp(mood, name) == 0;
}

TRITONSERVER_Error *TRITONBACKEND_ModelInitialize(TRITONBACKEND_Model *model)
{
    TRITONSERVER_Message *message;
    const char *text;
    size_t size;
    must(TRITONBACKEND_ModelConfig(model, 1, &message));
    must(TRITONSERVER_MessageSerializeToJson(message, &text, &size));
    json_t *config = json_loadb(text, size, 0, NULL);
    int count = 0;
    char key[32];
    const char *found = "";
    json_unpack(config, "{s:[{s:i}]}", "instance_group", "count", &count);
    snprintf(key, sizeof key, "with_%d", count);
    json_unpack(config, "{s:{s:{s:s}}}", "parameters", key, "string_value", &found);
    snprintf(mood, sizeof mood, "%s", found);
    json_decref(config);
    must(TRITONSERVER_MessageDelete(message));

    printf("moody %d is %s\n", getpid(), mood);
    fflush(stdout);
    while (is("hanging"))
        pause();
    return is("failing") ? TRITONSERVER_ErrorNew(TRITONSERVER_ERROR_UNSUPPORTED, "not today")
                         : NULL;
}

static void answer(TRITONBACKEND_Request *request)
{
    TRITONBACKEND_Input *input;
    TRITONBACKEND_Response *response;
    TRITONBACKEND_Output *output;
    const void *from;
    void *to;
    uint64_t size;
    TRITONSERVER_MemoryType type = TRITONSERVER_MEMORY_CPU;
    int64_t id = 0;
    float value;
    must(TRITONBACKEND_RequestInput(request, "INPUT0", &input));
    must(TRITONBACKEND_InputBuffer(input, 0, &from, &size, &type, &id));
    memcpy(&value, from, sizeof value);
    value += is("wrong") ? 1 : is("seeded") ? (float)getpid() : 0;
    value += is("random") ? (float)random() : 0;

    must(TRITONBACKEND_ResponseNew(&response, request));
    must(TRITONBACKEND_ResponseOutput(response, &output, "OUTPUT0", TRITONSERVER_TYPE_FP32,
                                      &(int64_t){1}, 1));
    must(TRITONBACKEND_OutputBuffer(output, &to, sizeof value, &type, &id));
    memcpy(to, &value, sizeof value);
    must(TRITONBACKEND_ResponseSend(response, TRITONSERVER_RESPONSE_COMPLETE_FINAL, NULL));
    must(TRITONBACKEND_RequestRelease(request, TRITONSERVER_REQUEST_RELEASE_ALL));
}

TRITONSERVER_Error *TRITONBACKEND_ModelInstanceExecute(TRITONBACKEND_ModelInstance *instance,
                                                       TRITONBACKEND_Request **requests,
                                                       const uint32_t request_count)
{
    (void)instance;
    if (is("crashing"))
        kill(getpid(), SIGKILL); /* which leaves no core file */
    if (is("slow"))
        usleep(SLOW_US);
    for (uint32_t i = 0; i < request_count; i++)
        answer(requests[i]);
    return NULL;
}
