/* model.h: a loaded hugectr model, which all its instances share. Constant once loaded. */
#pragma once

#include "hugectr/contract.h"
#include "hugectr/table.h"
#include "onnxruntime/session.h"

typedef struct {
    wk_ctr_contract contract;
    wk_ctr_network network;
    wk_ctr_table *tables;
    size_t open_tables;
    wk_signature ports; /* of the dense network; see translate.h */
    wk_ort_session session;
    int64_t labels; /* scores for each sample */
} wk_ctr_model;

/* *model starts zeroed, and borrows the engine. Call wk_ctr_model_fini also after a failure. */
WK_NODISCARD wk_error *wk_ctr_model_init(wk_ctr_model *model, wk_hosted_model *hosted,
                                         const wk_ort_engine *engine, const json_t *settings);
void wk_ctr_model_fini(wk_ctr_model *model);
