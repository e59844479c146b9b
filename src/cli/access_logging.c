/* access_logging.c: see access_logging.h. */
#include "cli/access_logging.h"

#include "base/clock.h"

#include <inttypes.h>

#define WARNING_PAUSE_NS (10 * WK_SECOND)

static void on_lost(void *context, uint64_t count, const char *reason)
{
    wk_access_logging *self = context;
    self->lost += count;
    wk_api_ignore(TRITONSERVER_MetricIncrement(self->metric, (double)count));
    if (wk_now_ns() < self->next_warning_ns)
        return;
    self->next_warning_ns = wk_now_ns() + WARNING_PAUSE_NS;
    WK_LIBRARY_LOG(WARN, "the access log is losing lines, %" PRIu64 " so far: %s", self->lost,
                   reason);
}

wk_error *wk_access_logging_init(wk_access_logging *logging, const char *path)
{
    if (!path || !*path)
        return NULL;
    WK_TRY(wk_api(TRITONSERVER_MetricFamilyNew(&logging->family, TRITONSERVER_METRIC_KIND_COUNTER,
                                               "whelk_access_log_lost_lines_total",
                                               "Lines that the access log could not write")));
    WK_TRY(wk_api(TRITONSERVER_MetricNew(&logging->metric, logging->family, NULL, 0)));
    wk_access_log_config config = {.path = path, .lost = on_lost, .context = logging};
    return wk_error_wrap(wk_access_log_new(&config, &logging->log), "--access-log");
}

void wk_access_logging_fini(wk_access_logging *logging)
{
    wk_access_log_free(logging->log);
    if (logging->lost)
        WK_LIBRARY_LOG(WARN, "the access log has lost %" PRIu64 " lines in all", logging->lost);
    if (logging->metric)
        wk_api_ignore(TRITONSERVER_MetricDelete(logging->metric));
    if (logging->family)
        wk_api_ignore(TRITONSERVER_MetricFamilyDelete(logging->family));
    *logging = (wk_access_logging){0};
}
