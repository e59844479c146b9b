/* members.h: what ties ensembles to the models that their steps run. Thread: any. */
#pragma once

#include "repository/catalog.h"

/* The model, which the caller holds, has come, gone or changed: marks the ensembles that use it. */
void wk_members_note_change(wk_catalog *catalog, const wk_record *changed);

/* Whether an ensemble that has not been unloaded uses a model of this name. */
bool wk_members_include(wk_catalog *catalog, const char *name);
