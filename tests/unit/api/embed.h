/* embed.h: the library as an embedding program uses it, serving a model "m" on the probe. */
#pragma once

#include "base/str.h"
#include "probe.h"
#include "support.h"

#include <pthread.h>

#define assert_api_ok(err) assert_ok((wk_error *)(err))
#define assert_api_error(err, code, part) assert_error((wk_error *)(err), code, part)

/* Returns from a function that gives an API error. */
#define EMBED_TRY(expression)                                                                      \
    do {                                                                                           \
        TRITONSERVER_Error *tried_ = (expression);                                                 \
        if (tried_)                                                                                \
            return tried_;                                                                         \
    } while (0)

/* One request, and what its callbacks saw. They allocate nothing but an error. */
typedef struct call {
    TRITONSERVER_Server *server;
    TRITONSERVER_InferenceRequest *request;
    TRITONSERVER_ResponseAllocator *allocator;
    int32_t value;
    bool keeps_response;
    bool fails_to_start;
    bool (*on_release)(struct call *self); /* true if it submitted the request again */

    sem_t released;
    sem_t finished;
    int releases, finals, starts, allocations, frees;
    int32_t buffer[2];
    int32_t echoed, batch_size;
    pthread_t thread; /* of the final response */
    TRITONSERVER_Error *error;
    TRITONSERVER_InferenceResponse *response;
} call;

/* Both abort on failure, since they also run where cmocka cannot: on the library's threads. */
void must(TRITONSERVER_Error *err);
void await(sem_t *event);

/* Options for a repository whose model has these further settings. */
TRITONSERVER_ServerOptions *embed_options(const char *settings);
TRITONSERVER_Server *embed_start(const char *settings);

/* Both take the options. */
TRITONSERVER_Server *embed_start_with(TRITONSERVER_ServerOptions *options);
TRITONSERVER_Error *embed_refusal(TRITONSERVER_ServerOptions *options);

/* After a failure too, call_fini cleans up. */
TRITONSERVER_Error *call_init(call *self, TRITONSERVER_Server *server, int32_t value);
void call_fini(call *self);

TRITONSERVER_Error *call_submit(call *self);
void call_start(call *self, TRITONSERVER_Server *server, int32_t value);

/* Waits for the release and the final response. Hands over the response's error. */
TRITONSERVER_Error *call_await(call *self);

/* Starts a call and waits until it holds an instance. */
void call_hold(call *self, TRITONSERVER_Server *server);

/* Awaits a right answer, then cleans up. */
void call_finish(call *self);

void expect_metric(TRITONSERVER_Server *server, const char *line);
void expect_statistic(TRITONSERVER_Server *server, const char *part);

/* Starts a call and waits until the probe has lent its request to the test. */
void call_lend(call *self);

/* Takes the message. */
void expect_message(TRITONSERVER_Message *message, const char *part);

/* From now on the log is kept, for has_logged. */
void capture_log(void);
bool has_logged(const char *part);
