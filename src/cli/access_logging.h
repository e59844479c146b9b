/* access_logging.h: the server's access log, with the warning and the metric for its lost lines. */
#pragma once

#include "bridge/library.h"
#include "net/access_log.h"

/* A zeroed one has no log. */
typedef struct {
    wk_access_log *log;
    TRITONSERVER_MetricFamily *family;
    TRITONSERVER_Metric *metric;

    /* The log's thread's, while it runs. */
    uint64_t lost;
    uint64_t next_warning_ns;
} wk_access_logging;

/* Borrows path, which is NULL or "" for no log. Call wk_access_logging_fini also after a failure.
 */
WK_NODISCARD wk_error *wk_access_logging_init(wk_access_logging *logging, const char *path);

/* After the loops have stopped. Writes what is left. */
void wk_access_logging_fini(wk_access_logging *logging);
