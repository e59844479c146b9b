/* executor.h: a model has a session on each device that it uses, which its instances there share.
 * An executor is one instance's way to run it. */
#pragma once

#include "onnxruntime/runner.h"

#include <pthread.h>

#define WK_ORT_DEVICES 65 /* the GPUs, then the CPU */

/* Loads the model into a session whose engine and device are set. */
typedef wk_error *wk_ort_loader(wk_ort_session *session, const wk_hosted_model *model);

/* Starts zeroed. */
typedef struct {
    const wk_ort_engine *engine;
    wk_ort_loader *load;
    bool is_cpu_only;
    pthread_mutex_t lock;
    wk_ort_session *on[WK_ORT_DEVICES]; /* lock */
} wk_ort_sessions;

/* Declines the model's GPUs if the engine cannot use them. *first is a session for one of its
 * devices, for the caller to load. `load` loads the others, as instances come to need them. */
WK_NODISCARD wk_error *wk_ort_sessions_init(wk_ort_sessions *sessions, const wk_ort_engine *engine,
                                            wk_hosted_model *model, wk_ort_loader *load,
                                            wk_ort_session **first);
void wk_ort_sessions_fini(wk_ort_sessions *sessions);

/* Starts zeroed. */
typedef struct {
    wk_ort_runner *runner;
    wk_batch *batch;
    wk_ort_session twin; /* an extra instance's own, or zeroed. Its run options are borrowed */
} wk_ort_executor;

/* Borrows everything. graph_signature is the signature with the names that the graph has. */
WK_NODISCARD wk_error *wk_ort_executor_init(wk_ort_executor *executor, wk_ort_sessions *sessions,
                                            TRITONBACKEND_ModelInstance *instance,
                                            const wk_signature *signature,
                                            const wk_signature *graph_signature);

/* These two take a wk_ort_executor, in the form of a wk_backend_table's members. */
void wk_ort_executor_fini(void *executor);
WK_NODISCARD wk_error *wk_ort_execute(void *executor, TRITONBACKEND_Request **requests,
                                      size_t count);
