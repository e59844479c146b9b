/* restore.h: what TensorFlow's loader does for a SavedModel once its graph is in a session. */
#pragma once

#include "tensorflow/session.h"

/* Reads the variables from the model's folder, and runs the node that fills its tables. */
WK_NODISCARD wk_error *wk_tf_restore(const wk_tf_session *session, const char *folder,
                                     wk_str meta_graph);
