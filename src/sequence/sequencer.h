/* sequencer.h: the sequence batcher. The requests of one sequence run in order, on one instance. */
#pragma once

#include "model/scheduler.h"

/* Borrows the model, whose instances exist, for as long as the scheduler lives. */
WK_NODISCARD wk_error *wk_sequencer_new(wk_model *model, wk_scheduler **out);

/* For a model with sequence_batching: reads its initial states and warns of settings without
 * effect, as a load would, and keeps nothing. The model needs only its valid config and its folder.
 */
WK_NODISCARD wk_error *wk_sequence_check_files(const wk_model *model);
