/* guard.h: the server's certificates, API keys and access log, and the thread that opens them again
 * at SIGHUP. With no such file, it starts no thread and leaves the signal as it is. Thread: the
 * main one. */
#pragma once

#include "cli/guard_settings.h"
#include "frontend/frontend.h"
#include "net/listener.h"

typedef struct wk_guard wk_guard;

/* Reads the files. Call it before any thread starts that does not block SIGHUP: it blocks that, and
 * threads inherit it. Borrows settings until wk_guard_free. */
WK_NODISCARD wk_error *wk_guard_new(const wk_guard_settings *settings, wk_guard **out);

/* Each fills in its part of a config, whose user must be gone before wk_guard_free. */
void wk_guard_listener(const wk_guard *guard, bool is_grpc, wk_listener_config *config);
void wk_guard_frontend(const wk_guard *guard, wk_frontend_config *config);

/* Before any listener starts. */
WK_NODISCARD wk_error *wk_guard_start_log(wk_guard *guard, const wk_loops *loops);

/* Thread: any. For an exit that frees nothing: writes what the access log holds. Accepts NULL. */
void wk_guard_flush_log(wk_guard *guard);

/* From now on SIGHUP reloads; one that came earlier does so now. */
WK_NODISCARD wk_error *wk_guard_start(wk_guard *guard, wk_loops *loops);

/* Before the loops stop. Both accept NULL. */
void wk_guard_stop(wk_guard *guard);
void wk_guard_free(wk_guard *guard);
