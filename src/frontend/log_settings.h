/* log_settings.h: changes the log's settings as a client asks. Thread: any. */
#pragma once

#include "base/error.h"
#include "frontend/parameter.h"

/* Makes every change, or none if one of them is wrong. */
WK_NODISCARD wk_error *wk_log_settings_change(const wk_parameter *changes, size_t count);
