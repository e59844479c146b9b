/* groups.h: what a model needs of its config to change its instances while it serves. */
#pragma once

#include "config/config.h"

/* Copies the instance groups and the version policy of `from` over those of config. */
WK_NODISCARD wk_error *wk_config_adopt_groups(wk_config *config, const wk_config *from);

/* Whether two configs have the same instance groups and version policy. */
bool wk_config_same_groups(const wk_config *a, const wk_config *b);

/* Whether two groups differ in nothing but their names and counts. */
bool wk_groups_are_alike(const Inference__ModelInstanceGroup *a,
                         const Inference__ModelInstanceGroup *b);
