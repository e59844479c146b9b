/* context.c: see context.h. */
#include "trace/context.h"

#include "base/clock.h"

#include <sys/random.h>

#define TRACEPARENT_SIZE 55 /* of version 00; a later version may add to it */
#define TRACESTATE_MAX_MEMBERS 32

static bool read_hex(const char *text, uint8_t *out, size_t size)
{
    for (size_t i = 0; i < size; i++) {
        int high = wk_hex_value(text[2 * i]), low = wk_hex_value(text[2 * i + 1]);
        if (high < 0 || low < 0)
            return false;
        out[i] = (uint8_t)(high << 4 | low);
    }
    return true;
}

static void add_hex(wk_buf *out, const uint8_t *bytes, size_t size)
{
    static const char digits[] = "0123456789abcdef";
    for (size_t i = 0; i < size; i++)
        wk_buf_add(out, (char[]){digits[bytes[i] >> 4], digits[bytes[i] & 15]}, 2);
}

static bool is_zero(const uint8_t *bytes, size_t size)
{
    while (size && !bytes[size - 1])
        size--;
    return size == 0;
}

static bool is_state_member(wk_str member)
{
    wk_str key = wk_str_cut(&member, '=');
    bool valid = key.len && member.len;
    for (size_t i = 0; i < key.len; i++)
        valid =
            valid && key.ptr[i] && strchr("abcdefghijklmnopqrstuvwxyz0123456789_-*/@", key.ptr[i]);
    for (size_t i = 0; i < member.len; i++)
        valid = valid && member.ptr[i] >= ' ' && member.ptr[i] <= '~' && member.ptr[i] != '=';
    return valid;
}

static void read_state(wk_trace_context *context, wk_str rest)
{
    size_t size = 0, count = 0;
    while (rest.len) {
        wk_str member = wk_str_trim(wk_str_cut(&rest, ','));
        if (!member.len)
            continue;
        if (!is_state_member(member) || ++count > TRACESTATE_MAX_MEMBERS ||
            size + (size > 0) + member.len > WK_TRACESTATE_MAX) {
            size = 0;
            break;
        }
        if (size)
            context->state[size++] = ',';
        memcpy(context->state + size, member.ptr, member.len);
        size += member.len;
    }
    context->state[size] = '\0';
}

bool wk_trace_context_read(wk_trace_context *context, wk_str traceparent, wk_str tracestate)
{
    if (traceparent.len < TRACEPARENT_SIZE)
        return false;
    const char *text = traceparent.ptr;
    uint8_t version, flags, trace_id[16];
    wk_span_id parent;
    if (!read_hex(text, &version, 1) || text[2] != '-' || !read_hex(text + 3, trace_id, 16) ||
        text[35] != '-' || !read_hex(text + 36, parent.bytes, 8) || text[52] != '-' ||
        !read_hex(text + 53, &flags, 1))
        return false;
    bool ends = traceparent.len == TRACEPARENT_SIZE || (version && text[TRACEPARENT_SIZE] == '-');
    if (!ends || version == 0xff || is_zero(trace_id, 16) || is_zero(parent.bytes, 8))
        return false;
    memcpy(context->trace_id, trace_id, sizeof trace_id);
    context->parent = parent;
    context->has_parent = true;
    read_state(context, tracestate);
    return true;
}

/* SplitMix64: a bijection that scatters neighbours. */
static uint64_t mix(uint64_t value)
{
    value = (value ^ value >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    value = (value ^ value >> 27) * UINT64_C(0x94d049bb133111eb);
    return value ^ value >> 31;
}

void wk_trace_context_complete(wk_trace_context *context)
{
    uint64_t drawn[3];
    if (getrandom(drawn, sizeof drawn, GRND_NONBLOCK) != sizeof drawn) {
        /* IDs need only differ, so the clocks will do where the kernel has nothing to give. */
        drawn[0] = mix(wk_unix_ns());
        drawn[1] = mix(wk_now_ns() ^ (uintptr_t)context);
        drawn[2] = drawn[0] ^ drawn[1];
    }
    if (!context->has_parent)
        memcpy(context->trace_id, drawn, sizeof context->trace_id);
    /* Only 0 mixes to the ID 0, which is invalid, and no span's number leads there. */
    context->seed = (drawn[2] >> 1) + 1;
}

wk_span_id wk_trace_context_span(const wk_trace_context *context, uint64_t number)
{
    uint64_t bits = mix(context->seed + number);
    wk_span_id id;
    memcpy(id.bytes, &bits, sizeof id.bytes);
    return id;
}

void wk_trace_context_write(const wk_trace_context *context, uint64_t span_number, wk_buf *out)
{
    wk_span_id span = wk_trace_context_span(context, span_number);
    wk_buf_add_text(out, "{\"traceparent\":\"00-");
    add_hex(out, context->trace_id, sizeof context->trace_id);
    wk_buf_add_char(out, '-');
    add_hex(out, span.bytes, sizeof span.bytes);
    wk_buf_add_text(out, "-01\"");
    if (*context->state) {
        wk_buf_add_text(out, ",\"tracestate\":");
        wk_buf_add_json_string(out, wk_str_of(context->state));
    }
    wk_buf_add_char(out, '}');
}
