/* samples.h: the requests that the tuner sends. */
#pragma once

#include "perf/data.h"

/* Adds a packed list of tensors (tune/tensors.h) for each request, of settings->batch_size rows.
 * Made-up rows all differ, so that a batch that mixes them up shows. With small_integers, made-up
 * integers are 0 or 1, as masks and the indices of small tables must be. */
WK_NODISCARD wk_error *wk_samples_pack(const wk_perf_settings *settings,
                                       const Inference__ModelConfig *config, bool small_integers,
                                       wk_buf *out);

/* Whether small_integers would make a difference. */
bool wk_samples_have_random_integers(const wk_perf_settings *settings,
                                     const Inference__ModelConfig *config);
