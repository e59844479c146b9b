/* loader.h: loads models into a catalog, several at a time. */
#pragma once

#include "repository/catalog.h"
#include "repository/scan.h"

/* Returns when each has loaded or failed, or the start is cancelled. A model's failure is logged
 * and kept in its entry; the error returned is only for one that could not even be kept. */
WK_NODISCARD wk_error *wk_load_models(wk_runtime *runtime, wk_catalog *catalog,
                                      const wk_locations *locations);
