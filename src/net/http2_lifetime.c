/* http2_lifetime.c: when an HTTP/2 connection ends: a peer that has gone silent, old age, and the
 * server's shutdown. The last two say farewell as RFC 9113 advises: a first GOAWAY with a ping, and
 * a second when the ping is back, so that streams already on their way are still served. */
#include "net/http2_session.h"

#define GREETING_TIMEOUT_NS (60 * WK_SECOND)
#define FAREWELL_TIMEOUT_NS WK_SECOND

static const uint8_t farewell_ping[8] = "farewell";

/* A span of 0 never ends. */
static uint64_t after(uint64_t from_ns, uint64_t span_ns)
{
    return span_ns ? wk_time_after(from_ns, span_ns, 1) : WK_NEVER;
}

static void start_timer(wk_http2 *http2, wk_timer *timer, uint64_t span_ns)
{
    wk_timer_start(http2->loop, timer, after(wk_now_ns(), span_ns));
}

static void leave(wk_http2 *http2)
{
    http2->phase = WK_HTTP2_LEAVING;
    wk_timer_stop(http2->loop, &http2->farewell);
    if (wk_conn_closing(http2->conn))
        return;
    int32_t last = nghttp2_session_get_last_proc_stream_id(wk_http2_session(http2));
    WK_HTTP2_SUBMIT(http2, nghttp2_submit_goaway(wk_http2_session(http2), NGHTTP2_FLAG_NONE, last,
                                                 NGHTTP2_NO_ERROR, NULL, 0));
}

static void on_farewell_timeout(wk_timer *timer)
{
    leave(WK_CONTAINER_OF(timer, wk_http2, farewell));
}

static void warn(wk_http2 *http2)
{
    http2->phase = WK_HTTP2_WARNED;
    WK_HTTP2_SUBMIT(http2, nghttp2_submit_shutdown_notice(wk_http2_session(http2)));
    start_timer(http2, &http2->farewell, FAREWELL_TIMEOUT_NS);
}

void wk_http2_lifetime_sent_goaway(wk_http2 *http2)
{
    /* nghttp2 lets a ping overtake other frames, so this one could not be queued earlier. */
    if (http2->phase == WK_HTTP2_WARNED)
        WK_HTTP2_SUBMIT(
            http2, nghttp2_submit_ping(wk_http2_session(http2), NGHTTP2_FLAG_NONE, farewell_ping));
}

void wk_http2_lifetime_ping(wk_http2 *http2, const nghttp2_ping *ping)
{
    if (http2->phase == WK_HTTP2_WARNED && (ping->hd.flags & NGHTTP2_FLAG_ACK) &&
        memcmp(ping->opaque_data, farewell_ping, sizeof farewell_ping) == 0)
        leave(http2);
}

void wk_http2_drain(void *owner)
{
    wk_http2 *http2 = owner;
    http2->draining = true;
    if (http2->phase == WK_HTTP2_GREETING) {
        wk_conn_close(http2->conn);
        return;
    }
    /* An idle client may not look at its socket for seconds. If one of its streams does cross the
     * GOAWAY, it learns that the stream has not run. */
    if (!wk_http2_busy(http2) && http2->phase != WK_HTTP2_LEAVING)
        leave(http2);
    else if (http2->phase == WK_HTTP2_OPEN)
        warn(http2);
    wk_list_each (link, &http2->streams)
        http2->events->drain(WK_CONTAINER_OF(link, wk_http2_stream, link));
}

static void on_grace_over(wk_timer *timer)
{
    wk_conn_abort(WK_CONTAINER_OF(timer, wk_http2, age)->conn);
}

static void on_old_age(wk_timer *timer)
{
    wk_http2 *http2 = WK_CONTAINER_OF(timer, wk_http2, age);
    if (http2->phase == WK_HTTP2_OPEN)
        warn(http2);
    timer->fire = on_grace_over;
    start_timer(http2, timer, http2->keepalive->max_age_grace_ns);
}

/* Reading does not move this timer; it finds out here whether the peer has spoken since. */
static void on_silence(wk_timer *timer)
{
    wk_http2 *http2 = WK_CONTAINER_OF(timer, wk_http2, silence);
    const wk_keepalive *keepalive = http2->keepalive;
    uint64_t now_ns = wk_now_ns();
    bool unanswered = http2->pinged_ns > http2->heard_ns;
    bool silent = now_ns - http2->heard_ns >= keepalive->time_ns;
    if (silent && !unanswered && (keepalive->permit_without_calls || wk_http2_busy(http2))) {
        WK_HTTP2_SUBMIT(http2,
                        nghttp2_submit_ping(wk_http2_session(http2), NGHTTP2_FLAG_NONE, NULL));
        http2->pinged_ns = now_ns;
        unanswered = true;
    }

    uint64_t dead_ns = unanswered ? after(http2->pinged_ns, keepalive->timeout_ns) : WK_NEVER;
    uint64_t next_ns = after(silent ? now_ns : http2->heard_ns, keepalive->time_ns);
    if (now_ns >= dead_ns || http2->phase == WK_HTTP2_GREETING)
        wk_conn_abort(http2->conn);
    else
        wk_timer_start(http2->loop, timer, WK_MIN(dead_ns, next_ns));
}

void wk_http2_lifetime_init(wk_http2 *http2)
{
    http2->silence.fire = on_silence;
    http2->age.fire = on_old_age;
    http2->farewell.fire = on_farewell_timeout;
    start_timer(http2, &http2->silence, GREETING_TIMEOUT_NS);
}

void wk_http2_lifetime_greeted(wk_http2 *http2)
{
    uint64_t now_ns = wk_now_ns();
    http2->phase = WK_HTTP2_OPEN;
    start_timer(http2, &http2->silence, http2->keepalive->time_ns);

    /* Ages differ a little, so that clients that came together do not come back together. */
    uint64_t age_ns = http2->keepalive->max_age_ns;
    uint64_t chance = wk_str_hash((wk_str){(const char *)&now_ns, sizeof now_ns});
    uint64_t jitter_ns = chance % (age_ns / 5 + 1);
    start_timer(http2, &http2->age, wk_time_after(age_ns - age_ns / 10, jitter_ns, 1));
}

void wk_http2_lifetime_fini(wk_http2 *http2)
{
    wk_timer_stop(http2->loop, &http2->silence);
    wk_timer_stop(http2->loop, &http2->age);
    wk_timer_stop(http2->loop, &http2->farewell);
}
