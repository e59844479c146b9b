/* http2_session.c: makes an nghttp2 session, feeds it what the connection reads, and writes what it
 * has to send. */
#include "net/http2_session.h"

#include "net/limits.h"

/* A cheap read that fills the scratch room is repeated, but a turn must end. */
#define MAX_READS_PER_TURN 4

#define MAX_FRAME_SIZE (1 << 20)
#define REST_NS WK_SECOND

/* A peer that asks and never listens piles up frames. It is not read while this many wait. */
#define MAX_QUEUED_FRAMES WK_MAX(4 * wk_limits.grpc_streams, (size_t)1024)

/* nghttp2 ends a connection that has more than 33 resets a second, or, from 1.67, as many frames
 * for streams that are already closed. A client with short deadlines honestly causes both on every
 * call, and such a call costs less than one that runs. Each option came with the limit it sets, so
 * it is looked for at run time. */
#define RESETS_PER_SECOND UINT64_C(1000000)
static void set_reset_limit(nghttp2_option *option, uint64_t burst, uint64_t rate)
    __attribute__((weakref("nghttp2_option_set_stream_reset_rate_limit")));
static void set_glitch_limit(nghttp2_option *option, uint64_t burst, uint64_t rate)
    __attribute__((weakref("nghttp2_option_set_glitch_rate_limit")));

/* Its default of 8 would end a connection for headers that --grpc-max-metadata-size allows. */
#define SMALLEST_FRAME_LIMIT ((size_t)16 << 10)
static void set_continuation_limit(nghttp2_option *option, size_t count)
    __attribute__((weakref("nghttp2_option_set_max_continuations")));

static void on_rest(wk_timer *timer)
{
    wk_http2 *http2 = WK_CONTAINER_OF(timer, wk_http2, rest);
    if (http2->is_used)
        wk_timer_start(http2->loop, timer, wk_loop_now_ns(http2->loop) + REST_NS);
    else
        wk_http2_memory_pack(&http2->memory);
    http2->is_used = false;
}

void wk_http2_rouse(wk_http2 *http2)
{
    http2->is_used = true;
    wk_http2_memory_unpack(&http2->memory);
    if (!wk_timer_running(http2->loop, &http2->rest))
        wk_timer_start(http2->loop, &http2->rest, wk_loop_now_ns(http2->loop) + REST_NS);
}

static void on_readable(void *owner)
{
    wk_http2 *http2 = owner;
    char *bytes = wk_loop_scratch(http2->loop);
    size_t size = WK_LOOP_SCRATCH_SIZE;
    for (int reads = 0; reads < MAX_READS_PER_TURN && size == WK_LOOP_SCRATCH_SIZE; reads++) {
        size = wk_conn_read(http2->conn, bytes, WK_LOOP_SCRATCH_SIZE);
        if (size == 0)
            break;
        http2->heard_ns = wk_loop_now_ns(http2->loop);
        http2->strain = 0;
        /* What can be answered with GOAWAY is no failure here; another protocol's bytes are. */
        if (nghttp2_session_mem_recv(wk_http2_session(http2), (const uint8_t *)bytes, size) < 0) {
            wk_conn_abort(http2->conn);
            return;
        }
        if (http2->strain > WK_LOOP_SCRATCH_SIZE)
            break;
    }
    if (http2->receiving)
        http2->events->head_waits(http2->receiving);
    wk_conn_want_fill(http2->conn);
}

static void on_fill(void *owner)
{
    wk_http2 *http2 = owner;
    nghttp2_session *session = wk_http2_session(http2);
    if (http2->phase == WK_HTTP2_GREETING && nghttp2_session_want_read(session))
        return;
    wk_http2_wake_streams(http2);

    while (!wk_conn_congested(http2->conn) && !wk_conn_closing(http2->conn)) {
        const uint8_t *bytes;
        ssize_t size = nghttp2_session_mem_send(session, &bytes);
        if (size < 0)
            wk_conn_abort(http2->conn);
        if (size <= 0)
            break;
        wk_conn_write(http2->conn, bytes, (size_t)size);
    }

    if (wk_conn_closing(http2->conn))
        return;
    bool crowded = nghttp2_session_get_outbound_queue_size(session) >= MAX_QUEUED_FRAMES;
    if (crowded != http2->paused) {
        http2->paused = crowded;
        wk_conn_pause(http2->conn, crowded);
    }
    if (!nghttp2_session_want_read(session) && !nghttp2_session_want_write(session))
        wk_conn_linger(http2->conn);
}

static void on_writable(void *owner)
{
    wk_http2 *http2 = owner;
    wk_conn_want_fill(http2->conn);
}

static void free_http2(wk_http2 *http2)
{
    nghttp2_session_del(wk_http2_session(http2));
    wk_timer_stop(http2->loop, &http2->rest);
    wk_http2_memory_fini(&http2->memory);
    free(http2);
}

static void on_closed(void *owner)
{
    wk_http2 *http2 = owner;
    wk_http2_close_streams(http2);
    wk_http2_lifetime_fini(http2);
    free_http2(http2);
}

static bool new_session(wk_http2 *http2)
{
    nghttp2_session_callbacks *callbacks = NULL;
    nghttp2_option *option = NULL;
    bool made = nghttp2_session_callbacks_new(&callbacks) == 0 && nghttp2_option_new(&option) == 0;
    if (made) {
        wk_http2_set_stream_callbacks(callbacks);
        nghttp2_option_set_no_auto_window_update(option, 1);
        nghttp2_option_set_no_closed_streams(option, 1);
        nghttp2_option_set_no_http_messaging(option, 1); /* see `header` in http2.h */
        if (set_reset_limit)
            set_reset_limit(option, RESETS_PER_SECOND, RESETS_PER_SECOND);
        if (set_glitch_limit)
            set_glitch_limit(option, RESETS_PER_SECOND, RESETS_PER_SECOND);
        if (set_continuation_limit)
            set_continuation_limit(option, 1 + wk_limits.grpc_metadata_size *
                                                   WK_HTTP2_HEADER_FLOOD_FACTOR /
                                                   SMALLEST_FRAME_LIMIT);
        nghttp2_mem allocator = wk_http2_allocator(&http2->memory);
        nghttp2_session *session = NULL;
        made = nghttp2_session_server_new3(&session, callbacks, http2, option, &allocator) == 0;
        http2->session = made ? session : NULL;
    }
    nghttp2_option_del(option);
    nghttp2_session_callbacks_del(callbacks);
    return made;
}

static bool submit_settings(wk_http2 *http2)
{
    const nghttp2_settings_entry settings[] = {
        {NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS, (uint32_t)wk_limits.grpc_streams},
        {NGHTTP2_SETTINGS_INITIAL_WINDOW_SIZE, WK_HTTP2_STREAM_WINDOW},
        {NGHTTP2_SETTINGS_MAX_FRAME_SIZE, MAX_FRAME_SIZE},
        {NGHTTP2_SETTINGS_MAX_HEADER_LIST_SIZE, (uint32_t)wk_limits.grpc_metadata_size},
        /* Spares nghttp2 a tree of priorities that gRPC never uses. */
        {NGHTTP2_SETTINGS_NO_RFC7540_PRIORITIES, 1},
    };
    /* Only a stream is ever held back, so the connection's window is as wide as it can be. */
    return nghttp2_submit_settings(http2->session, NGHTTP2_FLAG_NONE, settings,
                                   WK_COUNT_OF(settings)) == 0 &&
           nghttp2_session_set_local_window_size(http2->session, NGHTTP2_FLAG_NONE, 0,
                                                 NGHTTP2_MAX_WINDOW_SIZE) == 0;
}

wk_http2 *wk_http2_accept(wk_conn *conn, const wk_http2_events *events,
                          const wk_keepalive *keepalive, void *context)
{
    static const wk_conn_events conn_events = {
        .readable = on_readable, .fill = on_fill, .writable = on_writable, .closed = on_closed};

    wk_http2 *http2 = malloc(sizeof *http2);
    if (!http2)
        return NULL;
    *http2 = (wk_http2){.conn = conn,
                        .loop = wk_conn_loop(conn),
                        .events = events,
                        .context = context,
                        .keepalive = keepalive,
                        .rest.fire = on_rest};
    wk_list_init(&http2->streams);
    wk_list_init(&http2->waking);
    if (!new_session(http2) || !submit_settings(http2)) {
        free_http2(http2);
        return NULL;
    }
    wk_http2_lifetime_init(http2);
    wk_http2_rouse(http2);
    wk_conn_start(conn, &conn_events, http2);
    return http2;
}

bool wk_http2_busy(void *owner)
{
    const wk_http2 *http2 = owner;
    return !wk_list_empty(&http2->streams);
}
