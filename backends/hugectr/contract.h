/* contract.h: what a hugectr model's config says, checked. */
#pragma once

#include "hugectr/sources.h"

#define WK_CTR_DENSE "DES"
#define WK_CTR_KEYS "CATCOLUMN"
#define WK_CTR_OFFSETS "ROWINDEX"

typedef struct {
    char *output; /* its name; the caller frees it */
    bool has_long_keys;
    int64_t max_samples; /* of a request; 0 for any number */
} wk_ctr_contract;

/* The names in *named are borrowed from the model's config. */
WK_NODISCARD wk_error *wk_ctr_contract_read(const wk_hosted_model *model, wk_ctr_contract *contract,
                                            wk_ctr_named *named);

/* Logs the parameters that have no effect, with the network's own figure where they differ. */
void wk_ctr_contract_review(const wk_hosted_model *model, const wk_ctr_contract *contract,
                            const wk_ctr_network *network, int64_t labels);

/* If the server wants configs completed and this one names no scheduler: has the server hand over
 * all requests that wait, whatever their shapes. No request waits longer for it. */
WK_NODISCARD wk_error *wk_ctr_contract_complete(wk_hosted_model *model);
