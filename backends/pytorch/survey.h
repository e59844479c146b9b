/* survey.h: the first question to a model's first worker. It checks what can be checked without an
 * instance, and tells the engine's release and the tensors that the model's file declares. */
#pragma once

#include "python/host/worker.h"

/* Names the engine to the server, and completes the config where the file allows it. */
WK_NODISCARD wk_error *wk_torch_survey(wk_py_worker *worker, wk_hosted_model *model,
                                       int default_max_batch_size);
