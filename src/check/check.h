/* check.h: WHELK_CheckModels. It has no rules of its own: the verdict is a real server's, and the
 * list of a model's problems comes from the steps of a load, run on a thread that collects them. */
#pragma once

#include "model/options.h"
#include "whelk/whelk.h"

typedef void wk_check_report(const WHELK_CheckedModel *model, void *argument);

WK_NODISCARD wk_error *wk_check_models(const wk_options *options, bool load,
                                       wk_check_report *report, void *argument);
