/* session.h: a model, loaded on one device. Any number of threads may run it at once. */
#pragma once

#include "tensorflow/engine.h"
#include "tensorflow/options.h"

typedef struct {
    TF_Graph *graph;
    TF_Session *handle;
} wk_tf_session;

/* Loads the model and runs its init ops. Adds to `source` the MetaGraphDef of a SavedModel, or the
 * GraphDef. *session starts zeroed. Call wk_tf_session_fini also after a failure. */
WK_NODISCARD wk_error *wk_tf_session_init(wk_tf_session *session, const wk_tf_options *options,
                                          int device, wk_buf *source);

/* The same for a session that has no model. */
WK_NODISCARD wk_error *wk_tf_session_init_empty(wk_tf_session *session,
                                                const wk_tf_options *options, int device);
void wk_tf_session_fini(wk_tf_session *session);

/* The node of "node" or "node:1", or NULL. */
TF_Operation *wk_tf_session_node(const wk_tf_session *session, wk_str name);

/* False if the graph has no such tensor. "node" is "node:0". */
bool wk_tf_session_tensor(const wk_tf_session *session, wk_str name, wk_tf_output *out);

/* False if the engine was built without GPUs, or cannot use this one. */
bool wk_tf_session_has_gpu(const wk_tf_session *session, int device);
