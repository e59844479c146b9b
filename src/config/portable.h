/* portable.h: what in a config whelk accepts, and Triton would refuse or run otherwise. */
#pragma once

#include "config/config.h"

/* Takes difference, which points to its place as the error of a rule does. */
typedef void wk_difference_taker(void *taker, wk_error *difference);

/* The config need not keep the rules. */
void wk_config_list_differences(const wk_config *config, wk_difference_taker *take, void *taker);
