/* grpc_inbox.c: see grpc_inbox.h. */
#include "net/grpc_inbox.h"

#include "net/body.h"
#include "net/budget.h"
#include "net/limits.h"

static wk_str take(wk_str *bytes, size_t wanted)
{
    wk_str front = {bytes->ptr, WK_MIN(wanted, bytes->len)};
    *bytes = (wk_str){bytes->ptr + front.len, bytes->len - front.len};
    return front;
}

static size_t max_size(const wk_grpc_inbox *inbox)
{
    return inbox->max_size ? inbox->max_size : wk_limits.grpc_message_size;
}

static wk_error *read_prefix(wk_grpc_inbox *inbox, wk_grpc_status *status)
{
    unsigned flag = (uint8_t)inbox->prefix[0];
    size_t size = wk_grpc_prefix_size(inbox->prefix);
    if (flag > 1 || (flag == 1 && !inbox->has_coding)) {
        *status = WK_GRPC_INTERNAL;
        return wk_errorf(WK_INVALID_ARG, "a message has the compression flag %u, expected %s", flag,
                         inbox->has_coding ? "0 or 1" : "0, since the call has no grpc-encoding");
    }
    if (size > max_size(inbox)) {
        *status = WK_GRPC_RESOURCE_EXHAUSTED;
        return wk_errorf(WK_INVALID_ARG, "Received message larger than max (%zu vs. %zu)", size,
                         max_size(inbox));
    }
    inbox->end = wk_align_up(size, WK_BODY_ALIGNMENT);
    inbox->start = inbox->next = inbox->end - size;
    return wk_budget_check_claim(size);
}

static wk_error *store(wk_grpc_inbox *inbox, wk_str part)
{
    size_t used = inbox->next + part.len;
    char *grown = wk_body_grow_towards(inbox->body, inbox->next, used, inbox->end);
    if (!grown)
        return wk_error_no_memory();
    inbox->body = grown;
    WK_TRY(wk_body_charge(inbox->body, used));
    memcpy(inbox->body + inbox->next, part.ptr, part.len);
    inbox->next = used;
    return NULL;
}

wk_error *wk_grpc_inbox_read(wk_grpc_inbox *inbox, wk_str *bytes, wk_grpc_message *out,
                             wk_grpc_status *status)
{
    out->body = NULL;
    *status = WK_GRPC_UNAVAILABLE; /* for want of memory; other failures say so */
    if (!inbox->body) {
        wk_str part = take(bytes, WK_GRPC_PREFIX_SIZE - inbox->prefix_size);
        memcpy(inbox->prefix + inbox->prefix_size, part.ptr, part.len);
        inbox->prefix_size += (uint8_t)part.len;
        if (inbox->prefix_size < WK_GRPC_PREFIX_SIZE)
            return NULL;
        WK_TRY(read_prefix(inbox, status));
    }
    WK_TRY(store(inbox, take(bytes, inbox->end - inbox->next)));
    if (inbox->next < inbox->end)
        return NULL;
    *out = (wk_grpc_message){.body = inbox->body,
                             .data = {inbox->body + inbox->start, inbox->end - inbox->start},
                             .is_compressed = inbox->prefix[0]};
    inbox->body = NULL;
    inbox->prefix_size = 0;
    return NULL;
}

wk_error *wk_grpc_inbox_end(const wk_grpc_inbox *inbox)
{
    if (inbox->body)
        return wk_errorf(WK_INVALID_ARG, "the call ended after %zu bytes of a message of %zu",
                         inbox->next - inbox->start, inbox->end - inbox->start);
    if (inbox->prefix_size)
        return wk_errorf(WK_INVALID_ARG, "the call ended after %u bytes of a message's prefix of 5",
                         inbox->prefix_size);
    return NULL;
}

void wk_grpc_inbox_clear(wk_grpc_inbox *inbox)
{
    wk_body_free(inbox->body);
    inbox->body = NULL;
    inbox->prefix_size = 0;
}
