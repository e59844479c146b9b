/* metric_name.h: which names a custom metric and its labels may have. A scraper refuses the whole
 * page for one bad or repeated name. */
#pragma once

#include "base/error.h"

/* Whether the name is well formed, and no family of the server's own could write it. */
WK_NODISCARD wk_error *wk_metric_name_check(const char *name, bool is_histogram);

/* While a cache plug-in starts on this thread, it may have the names of the cache as a whole. */
void wk_metric_names_lend_to_cache(bool lends);

WK_NODISCARD wk_error *wk_label_name_check(const char *name, bool of_histogram);

/* Whether a histogram or summary called `family` writes lines called `name`, such as its sum. */
bool wk_metric_name_is_part_of(const char *name, const char *family);
