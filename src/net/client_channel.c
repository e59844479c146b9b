/* client_channel.c: the part of a channel that both protocols share: checks on headers, time-outs,
 * the list of connections, and shutting down. */
#include "base/clock.h"
#include "net/client_kind.h"

#include <ctype.h>
#include <errno.h>

/* These would change how a request or its reply is framed. */
static const char *const reserved_headers[] = {
    "accept-encoding", "connection",   "content-encoding",
    "content-length",  "content-type", "inference-header-content-length",
    "keep-alive",      "te",           "transfer-encoding",
    "upgrade",
};

static wk_error *check_header(const wk_header *header)
{
    bool is_token = header->name.len > 0;
    for (size_t i = 0; i < header->name.len; i++) {
        unsigned char c = (unsigned char)header->name.ptr[i];
        is_token = is_token && c > ' ' && c < 0x7f && !strchr("\"(),/:;<=>?@[\\]{}", c);
    }
    if (!is_token)
        return wk_errorf(WK_INVALID_ARG, "'%.*s' is not a valid header name",
                         WK_STR_ARG(header->name));
    for (size_t i = 0; i < header->value.len; i++) {
        if (iscntrl((unsigned char)header->value.ptr[i]) && header->value.ptr[i] != '\t')
            return wk_errorf(WK_INVALID_ARG, "the value of header '%.*s' has a control character",
                             WK_STR_ARG(header->name));
    }
    for (size_t i = 0; i < WK_COUNT_OF(reserved_headers); i++) {
        if (wk_str_eq_nocase(header->name, wk_str_of(reserved_headers[i])))
            return wk_errorf(WK_INVALID_ARG, "header '%.*s' is the client's own and cannot be set",
                             WK_STR_ARG(header->name));
    }
    return NULL;
}

bool wk_header_is_host(const wk_header *header)
{
    return wk_str_eq_nocase(header->name, WK_STR("host"));
}

static wk_error *prepare_tls(wk_channel *channel, const wk_channel_tls *tls)
{
    const wk_endpoint *endpoint = &channel->endpoint;
    bool is_asked_for = tls->files.ca || tls->files.cert || tls->server_name;
    if (is_asked_for && endpoint->has_scheme && !endpoint->is_secure)
        return wk_errorf(WK_INVALID_ARG, "the URL asks for plain text, and an option for TLS; "
                                         "write https:// or grpcs://");
    return is_asked_for || endpoint->is_secure ? wk_tls_new(&tls->files, false, &channel->tls)
                                               : NULL;
}

static wk_error *prepare(wk_channel *channel, const wk_channel_config *config)
{
    WK_TRY(wk_endpoint_init(&channel->endpoint, config->url, config->default_port));
    WK_TRY(prepare_tls(channel, &config->tls));
    const wk_endpoint *endpoint = &channel->endpoint;
    channel->host = wk_str_of(wk_endpoint_is_unix(endpoint) ? endpoint->host : endpoint->authority);
    for (size_t i = 0; i < config->header_count; i++) {
        WK_TRY(check_header(&config->headers[i]));
        if (wk_header_is_host(&config->headers[i]))
            channel->host = config->headers[i].value;
    }
    return wk_endpoint_find(&channel->endpoint);
}

wk_error *wk_channel_new(wk_loop *loop, const wk_channel_config *config, wk_channel **out)
{
    *out = NULL;
    wk_channel *channel = wk_zalloc(sizeof *channel);
    if (!channel)
        return wk_error_no_memory();
    wk_error *err = prepare(channel, config);
    if (err) {
        wk_tls_free(channel->tls);
        free(channel);
        return err;
    }
    channel->config = *config;
    channel->config.url = NULL;
    channel->loop = loop;
    wk_list_init(&channel->lines);
    sem_init(&channel->closed, 0, 0);
    *out = channel;
    return NULL;
}

/* The channel may be gone when this returns. */
static void check_closed(wk_channel *channel)
{
    if (channel->closing && wk_list_empty(&channel->lines) &&
        atomic_load_explicit(&channel->posted, memory_order_relaxed) == 0)
        sem_post(&channel->closed);
}

static wk_error *cancelled(void)
{
    return wk_errorf(WK_CANCELLED, "the client was closed before the reply came");
}

static void start_closing(void *argument)
{
    wk_channel *channel = argument;
    channel->closing = true;
    wk_list_each (link, &channel->lines)
        channel->config.kind->hang_up(WK_CONTAINER_OF(link, wk_line, link));
    check_closed(channel);
}

void wk_channel_free(wk_channel *channel)
{
    if (!channel)
        return;
    wk_loop_call(channel->loop, start_closing, channel);
    while (sem_wait(&channel->closed) != 0 && errno == EINTR) {
    }
    sem_destroy(&channel->closed);
    wk_endpoint_fini(&channel->endpoint);
    wk_tls_free(channel->tls);
    free(channel);
}

static void note_broken(void *context, const char *reason)
{
    wk_line *line = context;
    line->broken = wk_errorf(WK_UNAVAILABLE, "TLS with %s failed: %s",
                             line->channel->endpoint.authority, reason);
}

wk_error *wk_line_open(wk_line *line, wk_channel *channel, const wk_conn_events *events)
{
    int fd;
    WK_TRY(wk_endpoint_dial(&channel->endpoint, &fd));
    const char *server_name = channel->config.tls.server_name;
    wk_tls_use use = {.tls = channel->tls,
                      .is_http2 = channel->config.kind == &wk_grpc_channel,
                      .server_name = server_name ? server_name : channel->endpoint.host};
    wk_conn_config config = {.handshake_timeout_ns = WK_CONNECT_TIMEOUT_S * WK_SECOND,
                             .failed = note_broken,
                             .context = line};
    WK_TRY(wk_tls_conn_new(channel->loop, fd, use, config, &line->conn));
    line->channel = channel;
    line->broken = NULL;
    wk_list_prepend(&channel->lines, &line->link);
    wk_conn_start(line->conn, events, line);
    return NULL;
}

void wk_line_closed(wk_line *line)
{
    wk_error_free(line->broken);
    wk_list_remove(&line->link);
    check_closed(line->channel);
}

wk_error *wk_line_lost(const wk_line *line)
{
    if (line->channel->closing)
        return cancelled();
    if (line->broken)
        return wk_error_copy(line->broken);
    return wk_errorf(WK_UNAVAILABLE, "the connection to %s ended before the reply did",
                     line->channel->endpoint.authority);
}

static void time_out(wk_timer *timer)
{
    wk_transfer *transfer = WK_CONTAINER_OF(timer, wk_transfer, timer);
    const wk_channel *channel = transfer->channel;
    wk_error *err =
        wk_errorf(WK_UNAVAILABLE, "no reply from %s within the time-out of %g s",
                  channel->endpoint.authority, (double)channel->config.timeout_ns / WK_SECOND);
    channel->config.kind->abandon(transfer, err);
}

static void start_transfer(wk_task *task)
{
    wk_transfer *transfer = WK_CONTAINER_OF(task, wk_transfer, task);
    wk_channel *channel = transfer->channel;
    atomic_fetch_sub_explicit(&channel->posted, 1, memory_order_relaxed);
    wk_error *err = channel->closing ? cancelled() : channel->config.kind->send(channel, transfer);
    if (err)
        wk_transfer_finish(transfer, err);
    else if (channel->config.timeout_ns)
        wk_timer_start(channel->loop, &transfer->timer,
                       wk_time_after(wk_now_ns(), channel->config.timeout_ns, 1));
    check_closed(channel);
}

void wk_channel_send(wk_channel *channel, wk_transfer *transfer)
{
    transfer->channel = channel;
    transfer->task.run = start_transfer;
    transfer->timer.fire = time_out;
    atomic_fetch_add_explicit(&channel->posted, 1, memory_order_relaxed);
    wk_loop_post(channel->loop, &transfer->task);
}

void wk_transfer_finish(wk_transfer *transfer, wk_error *err)
{
    wk_timer_stop(transfer->channel->loop, &transfer->timer);
    transfer->error = err;
    transfer->done(transfer);
}

size_t wk_transfer_request_size(const wk_transfer *transfer)
{
    size_t size = 0;
    for (size_t i = 0; i < transfer->piece_count; i++)
        size += transfer->pieces[i].len;
    return size;
}

void wk_transfer_reset(wk_transfer *transfer)
{
    if (transfer->error)
        wk_transfer_fini(transfer);
    transfer->head.len = transfer->reply.len = 0;
    transfer->sent_ns = transfer->reply_ns = 0;
}

void wk_transfer_fini(wk_transfer *transfer)
{
    wk_error_free(transfer->error);
    transfer->error = NULL;
    wk_buf_fini(&transfer->head);
    wk_buf_fini(&transfer->reply);
}
