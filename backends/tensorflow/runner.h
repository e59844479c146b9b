/* runner.h: runs a session for the kit's batch. One for each instance. */
#pragma once

#include "kit/batch.h"
#include "tensorflow/contract.h"

typedef struct wk_tf_runner wk_tf_runner;

/* Borrows both until wk_tf_runner_free. */
WK_NODISCARD wk_error *wk_tf_runner_new(const wk_tf_session *session,
                                        const wk_tf_contract *contract, wk_tf_runner **out);

/* Accepts NULL. */
void wk_tf_runner_free(wk_tf_runner *runner);

const wk_engine_calls *wk_tf_runner_calls(const wk_tf_contract *contract);
