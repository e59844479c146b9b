/* probe.h: a backend that a test steers from inside its own process. A model has one INT32 input
 * "x" and one output "y". It answers with x and the number of requests in the execution. */
#pragma once

#include "triton/core/tritonrepoagent.h"
#include "whelk/whelk.h"

#include <pthread.h>
#include <semaphore.h>

/* Values of x that are orders for the execution which they lead. */
enum {
    PROBE_HOLD = -1,       /* posts `held`, then waits for `resume` */
    PROBE_REFUSE = -2,     /* returns an error from execute */
    PROBE_SLOW = -3,       /* takes far longer than a cheap run */
    PROBE_DETACH = -4,     /* releases the request and leaves its factory in `factory` */
    PROBE_LEND = -5,       /* leaves the request in `request`, then posts `held` */
    PROBE_STARVE = -6,     /* fails allocation `starve_at`, sets `starved`, then posts `held` */
    PROBE_HOLD_EXTRA = -7, /* as PROBE_HOLD, but only on an extra instance */
};

typedef struct {
    bool allows_any_thread;
    char failing_stage;
    char stages[32]; /* B, M and I initialize backend, model and instance; b, m and i finalize */
    /* These three may be NULL. They run where cmocka cannot, on the library's threads. */
    TRITONSERVER_Error *(*on_stage)(char letter, void *subject);
    TRITONSERVER_Error *(*on_attributes)(TRITONBACKEND_BackendAttribute *attributes);
    TRITONSERVER_Error *(*on_load)(TRITONREPOAGENT_Agent *agent, TRITONREPOAGENT_AgentModel *model);
    sem_t held;
    sem_t resume;
    TRITONBACKEND_ResponseFactory *factory;
    TRITONBACKEND_Request *request;
    TRITONBACKEND_ModelInstance *instance; /* of the lent request */
    size_t starve_at;
    bool starved;
    _Atomic(pthread_t) thread; /* of the latest execution */
} probe_state;

extern __attribute__((visibility("default"))) probe_state probe;

/* Answers and releases the lent request. */
void probe_answer_lent(void);

/* The setup of each test. */
int probe_reset(void **state);

TRITONBACKEND_ISPEC TRITONSERVER_Error *probe_stage(char letter, void *subject);
TRITONBACKEND_ISPEC TRITONSERVER_Error *probe_execute(TRITONBACKEND_ModelInstance *instance,
                                                      TRITONBACKEND_Request **requests,
                                                      uint32_t count);
