/* unused.h: the settings of sequence_batching that a config gives in vain. */
#pragma once

#include "model/types.h"

/* Logs a warning for each. Needs only the model's config. */
void wk_sequence_report_unused(const wk_model *model);
