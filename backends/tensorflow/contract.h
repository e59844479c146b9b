/* contract.h: the tensors that a model's config lists, checked against its graph. */
#pragma once

#include "kit/signature.h"
#include "tensorflow/survey.h"

typedef struct {
    wk_signature signature;
    const char **tensors; /* the graph's name for each input, and then for each output */
    wk_tf_habits habits;
} wk_tf_contract;

/* Completes the model's config if the server wants that. `source` is from wk_tf_session_init.
 * *contract starts zeroed, and borrows nothing. Call wk_tf_contract_fini also after a failure. */
WK_NODISCARD wk_error *wk_tf_contract_init(wk_tf_contract *contract, wk_hosted_model *model,
                                           const wk_tf_options *options,
                                           const wk_tf_session *session, wk_str source);
void wk_tf_contract_fini(wk_tf_contract *contract);
