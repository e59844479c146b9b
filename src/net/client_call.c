/* client_call.c: frames a call's requests, and hands each reply to its transfer. */
#include "net/client_call.h"

#include "base/clock.h"

#include <inttypes.h>

void wk_client_call_init(wk_client_call *call, bool streamed)
{
    *call = (wk_client_call){.streamed = streamed};
    wk_list_init(&call->transfers);
}

void wk_client_call_add(wk_client_call *call, wk_transfer *transfer)
{
    wk_list_append(&call->transfers, &transfer->link);
    if (!call->sending)
        call->sending = transfer;
}

static wk_transfer *transfer_after(wk_client_call *call, const wk_list *link)
{
    return link->next == &call->transfers ? NULL : WK_CONTAINER_OF(link->next, wk_transfer, link);
}

size_t wk_client_call_write(wk_client_call *call, char *out, size_t room)
{
    size_t written = 0;
    while (call->sending) {
        wk_transfer *transfer = call->sending;
        char prefix[WK_GRPC_PREFIX_SIZE];
        wk_str part = {prefix, sizeof prefix};
        if (call->part == 0)
            wk_grpc_prefix_write(prefix, false, (uint32_t)wk_transfer_request_size(transfer));
        else
            part = transfer->pieces[call->part - 1];

        size_t size = WK_MIN(part.len - call->part_offset, room - written);
        if (size)
            memcpy(out + written, part.ptr + call->part_offset, size);
        written += size;
        call->part_offset += size;
        if (call->part_offset < part.len)
            break;
        call->part_offset = 0;
        if (call->part++ == transfer->piece_count) {
            call->part = 0;
            if (transfer->timed)
                transfer->sent_ns = wk_now_ns();
            call->sending = transfer_after(call, &transfer->link);
        }
    }
    return written;
}

void wk_client_call_header(wk_client_call *call, wk_str name, wk_str value)
{
    if (wk_str_eq(name, WK_STR(":status"))) {
        if (!wk_str_to_u64(value, &call->http_status))
            call->http_status = 0;
    } else if (wk_str_eq(name, WK_STR("grpc-status"))) {
        call->has_status = wk_str_to_u64(value, &call->status);
    } else if (wk_str_eq(name, WK_STR("grpc-message"))) {
        call->status_text.len = 0;
        wk_grpc_status_decode(value, &call->status_text);
    }
}

static wk_str take(wk_str *data, size_t most)
{
    wk_str taken = {data->ptr, WK_MIN(data->len, most)};
    *data = (wk_str){data->ptr + taken.len, data->len - taken.len};
    return taken;
}

wk_error *wk_client_call_read(wk_client_call *call, wk_str data)
{
    /* With another status the data is a proxy's error page. */
    while (data.len && call->http_status == 200) {
        wk_transfer *transfer = transfer_after(call, &call->transfers);
        if (!transfer || call->answered || (call->streamed && transfer == call->sending))
            return wk_errorf(WK_INTERNAL, "the server sent more replies than there were requests");

        if (transfer->timed && call->prefix_size == 0)
            transfer->reply_ns = wk_now_ns();
        wk_str prefix = take(&data, sizeof call->prefix - call->prefix_size);
        memcpy(call->prefix + call->prefix_size, prefix.ptr, prefix.len);
        call->prefix_size += prefix.len;
        if (call->prefix_size < sizeof call->prefix)
            break;
        size_t size = wk_grpc_prefix_size(call->prefix);
        if (call->prefix[0])
            return wk_errorf(WK_INTERNAL, "the server compressed its reply without being asked");
        if (size > WK_CHANNEL_MAX_REPLY_SIZE)
            return wk_errorf(WK_INTERNAL, "the reply is larger than the limit of %zu bytes",
                             WK_CHANNEL_MAX_REPLY_SIZE);

        wk_buf_add_str(&transfer->reply, take(&data, size - transfer->reply.len));
        if (transfer->reply.failed)
            return wk_error_no_memory();
        if (transfer->reply.len < size)
            break;
        call->prefix_size = 0;
        call->answered = !call->streamed;
        if (call->streamed) {
            wk_list_remove(&transfer->link);
            wk_transfer_finish(transfer, NULL);
        }
    }
    return NULL;
}

static wk_code code_of(uint64_t status)
{
    static const wk_code codes[] = {
        [WK_GRPC_CANCELLED] = WK_CANCELLED,       [WK_GRPC_INVALID_ARGUMENT] = WK_INVALID_ARG,
        [WK_GRPC_NOT_FOUND] = WK_NOT_FOUND,       [WK_GRPC_ALREADY_EXISTS] = WK_ALREADY_EXISTS,
        [WK_GRPC_UNIMPLEMENTED] = WK_UNSUPPORTED, [WK_GRPC_INTERNAL] = WK_INTERNAL,
        [WK_GRPC_UNAVAILABLE] = WK_UNAVAILABLE,
    };
    return status < WK_COUNT_OF(codes) ? codes[status] : WK_UNKNOWN;
}

wk_error *wk_client_call_outcome(wk_client_call *call)
{
    if (!call->has_status)
        return wk_errorf(WK_INTERNAL, "the reply has HTTP status %" PRIu64 " and no gRPC status",
                         call->http_status);
    if (call->status == WK_GRPC_OK)
        return call->answered ? NULL : wk_errorf(WK_INTERNAL, "the call ended without a reply");
    if (*wk_buf_text(&call->status_text))
        return wk_errorf(code_of(call->status), "%s", wk_buf_text(&call->status_text));
    return wk_errorf(code_of(call->status), "the call failed with gRPC status %" PRIu64 "%s",
                     call->status,
                     call->status == WK_GRPC_UNIMPLEMENTED ? ": the server lacks this method" : "");
}

void wk_client_call_fini(wk_client_call *call, wk_error *err)
{
    for (wk_list *link; (link = wk_list_pop(&call->transfers));)
        wk_transfer_finish(WK_CONTAINER_OF(link, wk_transfer, link),
                           err ? wk_error_copy(err) : NULL);
    wk_error_free(err);
    wk_buf_fini(&call->status_text);
}
