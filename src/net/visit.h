/* visit.h: what the access log says of one request. The HTTP and gRPC servers begin and end a
 * visit, and their handlers add what only they know. docs/metrics.md describes the line.
 *
 * Thread: the request's loop. Text is copied, and cut if it is long. Without an access log a visit
 * is NULL, which every function here takes at the cost of one test. */
#pragma once

#include "base/str.h"
#include "net/access_log.h"
#include "net/conn.h"

#define WK_REQUEST_ID_HEADER "x-request-id"

typedef struct wk_visit wk_visit;

/* In the order of the line. */
typedef enum {
    WK_VISIT_REQUEST_ID,
    WK_VISIT_PEER,
    WK_VISIT_PROTOCOL,
    WK_VISIT_METHOD,
    WK_VISIT_PATH,
    WK_VISIT_KEY,
    WK_VISIT_MODEL,
    WK_VISIT_VERSION,
    WK_VISIT_ID,
    WK_VISIT_ERROR,
    WK_VISIT_TEXT_COUNT,
} wk_visit_text;

/* The slow halves of the functions below. */
void wk_visit_set_text(wk_visit *visit, wk_visit_text which, wk_str text);
void wk_visit_add_bytes(wk_visit *visit, uint64_t received, uint64_t sent);
void wk_visit_write(wk_visit *visit, int status);
void wk_visit_release(wk_visit *visit);

/* Only while wk_access_log_in_use. request_id is the caller's, and is replaced unless it is fit to
 * be sent back. NULL without memory, which counts as a lost line. */
wk_visit *wk_visit_begin(wk_conn *conn, wk_str protocol, wk_str request_id);

/* A visit for the next message of a stream, with the stream's request id; or NULL, as above. */
wk_visit *wk_visit_begin_message(wk_visit *stream, uint64_t size);

/* Borrowed from the visit, which is not NULL. */
wk_str wk_visit_request_id(const wk_visit *visit);

/* Of a visit that is not NULL. */
uint64_t wk_visit_sent(const wk_visit *visit);

static inline void wk_visit_note(wk_visit *visit, wk_visit_text which, wk_str text)
{
    if (visit)
        wk_visit_set_text(visit, which, text);
}

static inline void wk_visit_count(wk_visit *visit, uint64_t received, uint64_t sent)
{
    if (visit)
        wk_visit_add_bytes(visit, received, sent);
}

/* For an outcome that is known before the end: its status then replaces wk_visit_end's. */
void wk_visit_set_status(wk_visit *visit, int status);

/* Keeps a visit, which is not NULL, for a user that may outlast it. Notes after its end are lost.
 */
wk_visit *wk_visit_ref(wk_visit *visit);

static inline void wk_visit_unref(wk_visit *visit)
{
    if (visit)
        wk_visit_release(visit);
}

/* Logs the line, lets go of the visit, and sets *visit to NULL. */
static inline void wk_visit_end(wk_visit **visit, int status)
{
    if (*visit) {
        wk_visit_write(*visit, status);
        *visit = NULL;
    }
}
