/* describe.h: what a server says of itself and its models, in Triton's forms. Thread: any.
 * Each adds text to out; look at out->failed afterwards. */
#pragma once

#include "repository/server.h"

/* JSON. */
void wk_describe_server(const wk_server *server, wk_buf *out);
WK_NODISCARD wk_error *wk_describe_model(wk_server *server, const char *name, int64_t version,
                                         wk_buf *out);

/* JSON. Both list the repositories' folders, but wait for no load. The status waits for the
 * backends to say whether their models are ready. */
WK_NODISCARD wk_error *wk_describe_index(wk_server *server, bool only_ready, wk_buf *out);
WK_NODISCARD wk_error *wk_describe_status(wk_server *server, wk_buf *out);

/* JSON. An empty name means every model, and WK_ANY_VERSION every version. */
WK_NODISCARD wk_error *wk_describe_statistics(wk_server *server, const char *name, int64_t version,
                                              wk_buf *out);

/* JSON, as WHELK_ServerRequestStatistics gives it. */
WK_NODISCARD wk_error *wk_describe_requests(wk_server *server, const char *name, int64_t version,
                                            wk_buf *out);

/* JSON, as WHELK_ServerActivity gives it. */
WK_NODISCARD wk_error *wk_describe_activity(wk_server *server, wk_buf *out);

/* Prometheus's text format. */
WK_NODISCARD wk_error *wk_describe_metrics(wk_server *server, wk_buf *out);

/* Logs the table of Model, Version and Status that scripts look for after a start. */
void wk_log_model_table(wk_catalog *catalog);
