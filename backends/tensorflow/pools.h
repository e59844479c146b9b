/* pools.h: the two thread pools that TensorFlow shares among a process's sessions. The first
 * session sizes them for good, and by default from the number of CPUs, whatever the quota. */
#pragma once

#include "tensorflow/options.h"

/* Before a model's first session: starts the pools unless they run, settles intra_threads, and
 * warns if the model cannot have what it asks for. Thread: any. */
WK_NODISCARD wk_error *wk_tf_pools_join(wk_tf_options *options);
