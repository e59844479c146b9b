/* overrides.h: the parameters of a load: `config`, and a `file:PATH` for each file. */
#pragma once

#include "config/config.h"
#include "model/parameter.h"

typedef struct {
    wk_config *config; /* or NULL */
    char *folder;      /* a temporary one that holds the files, or NULL if there were none */
} wk_overrides;

/* Writes nothing unless every parameter is valid. After a failure too, wk_overrides_fini cleans
 * up. */
WK_NODISCARD wk_error *wk_overrides_read(const TRITONSERVER_Parameter *const *parameters,
                                         uint64_t count, wk_overrides *out);
void wk_overrides_fini(wk_overrides *overrides);
