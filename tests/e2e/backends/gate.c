/* gate.c: a backend whose executions wait for a test's orders; harness/gate.py is the other side.
 *
 * Each execution connects to the Unix socket in the model's parameter "socket", writes the line
 * "INSTANCE ID ID ...", and then obeys one-byte orders. With nobody there, it answers at once. An
 * answer is INPUT0 as OUTPUT0, with the request's parameters as the response's.
 *
 * It uses nothing but Triton's backend API, so that it loads in Triton too. A call that the server
 * must not fail aborts the process, which fails the test. */
#include <errno.h>
#include <jansson.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <time.h>
#include <unistd.h>

#include "plugin.h"
#include "triton/core/tritonbackend.h"

enum order {
    ORDER_ANSWER = 'a',
    ORDER_FAIL = 'f',    /* respond with errors */
    ORDER_REFUSE = 'x',  /* return an error from execute, and leave the requests to the server */
    ORDER_SHORT = 's',   /* answer with a byte too few */
    ORDER_RESPOND = 'r', /* answer without the final flag, and wait for the next order */
    ORDER_END = 'e',     /* send the final flag alone */
    ORDER_DETACH = 'd',  /* return from execute, and go on in a thread */
};

typedef struct batch {
    TRITONBACKEND_ModelInstance *instance;
    struct batch *next_detached;
    pthread_t thread;
    int socket; /* -1 when no test listens */
    uint64_t start_ns;
    uint32_t count;
    TRITONBACKEND_Request *requests[];
} batch;

typedef struct gate {
    struct sockaddr_un address;
    batch *detached; /* kept until the instance ends, when their threads are joined */
} gate;

/* ---- Talking to the test ---- */

static void say(const batch *work, const char *text)
{
    /* A test that has gone is noticed when the order is read. */
    (void)send(work->socket, text, strlen(text), MSG_NOSIGNAL);
}

static void announce(batch *work, const gate *state)
{
    work->socket = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    require(work->socket >= 0, "no socket");
    if (connect(work->socket, (const struct sockaddr *)&state->address, sizeof state->address)) {
        close(work->socket);
        work->socket = -1;
        return;
    }
    const char *word;
    must(TRITONBACKEND_ModelInstanceName(work->instance, &word));
    say(work, word);
    for (uint32_t i = 0; i < work->count; i++) {
        must(TRITONBACKEND_RequestId(work->requests[i], &word));
        say(work, " ");
        say(work, word);
    }
    say(work, "\n");
}

static char read_order(const batch *work)
{
    char order;
    if (work->socket < 0 || TEMP_FAILURE_RETRY(read(work->socket, &order, 1)) != 1)
        return ORDER_ANSWER;
    return order;
}

static void hang_up(const batch *work)
{
    if (work->socket >= 0)
        close(work->socket);
}

/* ---- Responding ---- */

static void echo_parameters(TRITONBACKEND_Request *request, TRITONBACKEND_Response *response)
{
    uint32_t count;
    must(TRITONBACKEND_RequestParameterCount(request, &count));
    for (uint32_t i = 0; i < count; i++) {
        const char *key;
        TRITONSERVER_ParameterType type;
        const void *value;
        must(TRITONBACKEND_RequestParameter(request, i, &key, &type, &value));
        if (type == TRITONSERVER_PARAMETER_STRING)
            must(TRITONBACKEND_ResponseSetStringParameter(response, key, value));
        else if (type == TRITONSERVER_PARAMETER_INT)
            must(TRITONBACKEND_ResponseSetIntParameter(response, key, *(const int64_t *)value));
        else if (type == TRITONSERVER_PARAMETER_BOOL)
            must(TRITONBACKEND_ResponseSetBoolParameter(response, key, *(const bool *)value));
        else
            must(TRITONBACKEND_ResponseSetDoubleParameter(response, key, *(const double *)value));
    }
}

static TRITONSERVER_Error *echo_input(TRITONBACKEND_Request *request,
                                      TRITONBACKEND_Response *response, uint64_t missing_bytes)
{
    TRITONBACKEND_Input *input;
    TRITONSERVER_DataType datatype;
    const int64_t *shape;
    uint32_t rank, piece_count;
    uint64_t size;
    must(TRITONBACKEND_RequestInput(request, "INPUT0", &input));
    must(TRITONBACKEND_InputProperties(input, NULL, &datatype, &shape, &rank, &size, &piece_count));
    size -= missing_bytes;

    TRITONBACKEND_Output *output;
    void *buffer;
    TRITONSERVER_MemoryType memory = TRITONSERVER_MEMORY_CPU;
    int64_t device = 0;
    TRITONSERVER_Error *err =
        TRITONBACKEND_ResponseOutput(response, &output, "OUTPUT0", datatype, shape, rank);
    if (!err)
        err = TRITONBACKEND_OutputBuffer(output, &buffer, size, &memory, &device);
    if (err)
        return err;

    uint64_t copied = 0;
    for (uint32_t i = 0; i < piece_count && copied < size; i++) {
        const void *piece;
        uint64_t piece_size;
        must(TRITONBACKEND_InputBuffer(input, i, &piece, &piece_size, &memory, &device));
        if (piece_size > size - copied)
            piece_size = size - copied;
        memcpy((char *)buffer + copied, piece, piece_size);
        copied += piece_size;
    }
    return NULL;
}

/* Returns whether the response was a success. */
static bool respond(TRITONBACKEND_Request *request, char order)
{
    uint32_t flags = order == ORDER_RESPOND ? 0 : TRITONSERVER_RESPONSE_COMPLETE_FINAL;
    if (order == ORDER_END) {
        TRITONBACKEND_ResponseFactory *factory;
        must(TRITONBACKEND_ResponseFactoryNew(&factory, request));
        must(TRITONBACKEND_ResponseFactorySendFlags(factory, flags));
        must(TRITONBACKEND_ResponseFactoryDelete(factory));
        return true;
    }

    TRITONBACKEND_Response *response;
    must(TRITONBACKEND_ResponseNew(&response, request));
    echo_parameters(request, response);
    TRITONSERVER_Error *err =
        order == ORDER_FAIL
            ? TRITONSERVER_ErrorNew(TRITONSERVER_ERROR_INTERNAL, "the gate failed this request")
            : echo_input(request, response, order == ORDER_SHORT ? 1 : 0);
    must(TRITONBACKEND_ResponseSend(response, flags, err));
    if (!err)
        return true;
    TRITONSERVER_ErrorDelete(err);
    return false;
}

static uint64_t row_count(TRITONBACKEND_Request *request)
{
    TRITONBACKEND_Input *input;
    const int64_t *shape;
    uint32_t rank;
    must(TRITONBACKEND_RequestInput(request, "INPUT0", &input));
    must(TRITONBACKEND_InputProperties(input, NULL, NULL, &shape, &rank, NULL, NULL));
    return rank == 2 ? (uint64_t)shape[0] : 1;
}

static void finish(const batch *work, char order)
{
    uint64_t start = work->start_ns, end = now_ns(), rows = 0;
    for (uint32_t i = 0; i < work->count; i++) {
        TRITONBACKEND_Request *request = work->requests[i];
        bool success = respond(request, order);
        rows += success ? row_count(request) : 0;
        must(TRITONBACKEND_ModelInstanceReportStatistics(work->instance, request, success, start,
                                                         start, end, end));
        must(TRITONBACKEND_RequestRelease(request, TRITONSERVER_REQUEST_RELEASE_ALL));
    }
    if (rows)
        must(TRITONBACKEND_ModelInstanceReportBatchStatistics(work->instance, rows, start, start,
                                                              end, end));
    hang_up(work);
}

/* Sends the responses that are not final, and returns the first other order. */
static char obey_until_last_order(const batch *work)
{
    char order;
    while ((order = read_order(work)) == ORDER_RESPOND)
        for (uint32_t i = 0; i < work->count; i++)
            respond(work->requests[i], order);
    return order;
}

static void *run_detached(void *work)
{
    finish(work, obey_until_last_order(work));
    return NULL;
}

/* ---- Entry points ---- */

TRITONSERVER_Error *TRITONBACKEND_ModelInstanceInitialize(TRITONBACKEND_ModelInstance *instance)
{
    TRITONBACKEND_Model *model;
    TRITONSERVER_Message *message;
    const char *text, *path;
    size_t size;
    must(TRITONBACKEND_ModelInstanceModel(instance, &model));
    must(TRITONBACKEND_ModelConfig(model, 1, &message));
    must(TRITONSERVER_MessageSerializeToJson(message, &text, &size));
    json_t *config = json_loadb(text, size, 0, NULL);
    require(!json_unpack(config, "{s:{s:{s:s}}}", "parameters", "socket", "string_value", &path),
            "the model has no parameter 'socket'");

    gate *state = calloc(1, sizeof *state);
    require(state, "no memory");
    require(strlen(path) < sizeof state->address.sun_path, "the socket's path is too long");
    state->address.sun_family = AF_UNIX;
    memcpy(state->address.sun_path, path, strlen(path) + 1);
    json_decref(config);
    must(TRITONSERVER_MessageDelete(message));
    return TRITONBACKEND_ModelInstanceSetState(instance, state);
}

TRITONSERVER_Error *TRITONBACKEND_ModelInstanceFinalize(TRITONBACKEND_ModelInstance *instance)
{
    gate *state;
    must(TRITONBACKEND_ModelInstanceState(instance, (void **)&state));
    for (batch *work = state->detached, *next; work; work = next) {
        next = work->next_detached;
        pthread_join(work->thread, NULL);
        free(work);
    }
    free(state);
    return NULL;
}

TRITONSERVER_Error *TRITONBACKEND_ModelInstanceExecute(TRITONBACKEND_ModelInstance *instance,
                                                       TRITONBACKEND_Request **requests,
                                                       uint32_t request_count)
{
    gate *state;
    must(TRITONBACKEND_ModelInstanceState(instance, (void **)&state));
    batch *work = malloc(sizeof *work + request_count * sizeof *requests);
    require(work, "no memory");
    *work = (batch){.instance = instance, .start_ns = now_ns(), .count = request_count};
    memcpy(work->requests, requests, request_count * sizeof *requests);
    announce(work, state);

    TRITONSERVER_Error *err = NULL;
    char order = obey_until_last_order(work);
    if (order == ORDER_DETACH) {
        work->next_detached = state->detached;
        state->detached = work;
        require(!pthread_create(&work->thread, NULL, run_detached, work), "no thread");
        return NULL;
    }
    if (order == ORDER_REFUSE) {
        hang_up(work);
        err = TRITONSERVER_ErrorNew(TRITONSERVER_ERROR_INTERNAL, "the gate refused this batch");
    } else {
        finish(work, order);
    }
    free(work);
    return err;
}
