/* stock.h: tells NVTabular's own code, which a plan can replace, from a user's. */
#pragma once

#include "kit/model.h"

/* WK_UNSUPPORTED, with the reason, if the model has or names any code but the stock. `folder` is
 * its version's. */
WK_NODISCARD wk_error *wk_nvt_check_stock(const wk_hosted_model *model, const char *folder);
