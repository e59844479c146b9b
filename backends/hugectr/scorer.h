/* scorer.h: looks up samples' keys and runs the dense network, for one instance. */
#pragma once

#include "hugectr/samples.h"

typedef struct wk_ctr_scorer wk_ctr_scorer;

/* Borrows the model. */
WK_NODISCARD wk_error *wk_ctr_scorer_new(const wk_ctr_model *model, wk_ctr_scorer **out);

/* Accepts NULL. */
void wk_ctr_scorer_free(wk_ctr_scorer *scorer);

/* Uses up the samples' keys. *scores, the model's labels for each, last until the next call. */
WK_NODISCARD wk_error *wk_ctr_score(wk_ctr_scorer *scorer, wk_ctr_samples *samples,
                                    const float **scores);

/* Frees what a large run has left. */
void wk_ctr_scorer_trim(wk_ctr_scorer *scorer);
