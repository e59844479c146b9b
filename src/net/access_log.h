/* access_log.h: takes lines from the loops to a file, and never keeps a loop waiting for it. Each
 * loop adds to a bounded buffer of its own, and one thread writes them all. What does not fit, or
 * cannot be written, is counted. An idle log does not wake up. */
#pragma once

#include "base/buf.h"
#include "net/loop.h"

typedef struct wk_access_log wk_access_log;
typedef struct wk_access_lane wk_access_lane;

/* NULL unless requests are logged. It is set before any loop has a connection. */
extern wk_access_log *wk_access_log_in_use;

typedef struct {
    const char *path; /* "-" for standard output */

    /* Runs on the log's thread, with the lines that were lost since its last call, and why. */
    void (*lost)(void *context, uint64_t count, const char *reason);
    void *context;
} wk_access_log_config;

/* Opens the file. Copies *config, and borrows its path. */
WK_NODISCARD wk_error *wk_access_log_new(const wk_access_log_config *config, wk_access_log **out);

/* Starts the thread, and makes this the log in use. */
WK_NODISCARD wk_error *wk_access_log_start(wk_access_log *log, const wk_loops *loops);

/* Thread: any but a loop's. Opens the path anew, as after a rotation; if that fails, the old file
 * stays. Not for standard output. */
WK_NODISCARD wk_error *wk_access_log_reopen(wk_access_log *log);

/* Thread: any but a loop's. Writes what is left, but waits at most two seconds for a reader. Later
 * lines are not written. Harmless the second time. Accepts NULL. */
void wk_access_log_stop(wk_access_log *log);

/* After the loops have stopped. Accepts NULL. */
void wk_access_log_free(wk_access_log *log);

/* ---- One loop's part. Thread: that loop's. ---- */

wk_access_lane *wk_access_log_lane(wk_access_log *log, const wk_loop *loop);

/* Has `write` add one line, with its end. With NULL, counts a line that memory was lacking for. */
void wk_access_lane_add(wk_access_lane *lane, void (*write)(wk_buf *out, const void *argument),
                        const void *argument);

#define WK_ACCESS_ID_SIZE 32

/* Hexadecimal digits that no other request has, and that tell nothing of the others. */
wk_str wk_access_lane_make_id(wk_access_lane *lane, char out[WK_ACCESS_ID_SIZE]);
