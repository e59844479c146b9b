/* frames.c: see frames.h. */
#include "frames.h"

#include "net/grpc_wire.h"

#include <nghttp2/nghttp2.h>

#define FRAME_HEAD_SIZE 9

void fuzz_add_frame(wk_buf *out, unsigned type, unsigned flags, uint32_t stream, wk_str payload)
{
    uint32_t words[] = {__builtin_bswap32((uint32_t)payload.len << 8 | type),
                        __builtin_bswap32(stream)};
    wk_buf_add(out, &words[0], sizeof *words);
    wk_buf_add_char(out, (char)flags);
    wk_buf_add(out, &words[1], sizeof *words);
    wk_buf_add_str(out, payload);
}

void fuzz_add_preface(wk_buf *out)
{
    wk_buf_add_text(out, NGHTTP2_CLIENT_MAGIC);
    fuzz_add_frame(out, NGHTTP2_SETTINGS, 0, 0, WK_STR(""));
}

static uint32_t number_at(const char *bytes)
{
    uint32_t number;
    memcpy(&number, bytes, sizeof number);
    return __builtin_bswap32(number);
}

static fuzz_answer *call_of(fuzz_answers *answers, uint32_t stream)
{
    for (size_t i = 0; i < answers->count; i++)
        if (answers->calls[i].stream == stream)
            return &answers->calls[i];
    if (answers->count == FUZZ_MOST_CALLS)
        return NULL;
    answers->calls[answers->count] = (fuzz_answer){.stream = stream, .status = -1};
    return &answers->calls[answers->count++];
}

static void note_header(fuzz_answer *call, const nghttp2_nv *header)
{
    wk_str name = {(const char *)header->name, header->namelen};
    wk_str value = {(const char *)header->value, header->valuelen};
    FUZZ_CHECK(nghttp2_check_header_name(header->name, header->namelen));
    FUZZ_CHECK(nghttp2_check_header_value(header->value, header->valuelen));
    wk_buf_addf(&call->headers, "%.*s:%.*s\n", (int)name.len, name.ptr, (int)value.len, value.ptr);
    if (wk_str_eq(name, WK_STR("grpc-status"))) {
        uint64_t status;
        FUZZ_CHECK(call->status < 0);
        FUZZ_CHECK(wk_str_to_u64(value, &status) && status <= WK_GRPC_UNAUTHENTICATED);
        call->status = (int)status;
    }
}

/* call may be NULL: the table of headers must still be kept. */
static void read_headers(nghttp2_hd_inflater *inflater, wk_str block, fuzz_answer *call)
{
    for (int found = 0; !(found & NGHTTP2_HD_INFLATE_FINAL);) {
        nghttp2_nv header;
        ssize_t used = nghttp2_hd_inflate_hd2(inflater, &header, &found, (const uint8_t *)block.ptr,
                                              block.len, true);
        FUZZ_CHECK(used >= 0);
        block = (wk_str){block.ptr + used, block.len - (size_t)used};
        if (call && found & NGHTTP2_HD_INFLATE_EMIT)
            note_header(call, &header);
    }
    nghttp2_hd_inflate_end_headers(inflater);
}

void fuzz_answers_init(fuzz_answers *answers, wk_str heard)
{
    nghttp2_hd_inflater *inflater;
    FUZZ_CHECK(nghttp2_hd_inflate_new(&inflater) == 0);
    answers->count = 0;
    while (heard.len) {
        FUZZ_CHECK(heard.len >= FRAME_HEAD_SIZE);
        wk_str payload = {heard.ptr + FRAME_HEAD_SIZE, number_at(heard.ptr) >> 8};
        FUZZ_CHECK(payload.len <= heard.len - FRAME_HEAD_SIZE);
        unsigned type = (unsigned char)heard.ptr[3];
        unsigned flags = (unsigned char)heard.ptr[4];
        uint32_t stream = number_at(heard.ptr + 5);
        heard = (wk_str){payload.ptr + payload.len, heard.len - FRAME_HEAD_SIZE - payload.len};
        if (type != NGHTTP2_HEADERS && type != NGHTTP2_DATA)
            continue;
        fuzz_answer *call = call_of(answers, stream);
        if (type == NGHTTP2_HEADERS)
            read_headers(inflater, payload, call);
        if (!call)
            continue;
        FUZZ_CHECK(!call->has_ended && call->headers.len);
        if (type == NGHTTP2_DATA)
            wk_buf_add_str(&call->data, payload);
        call->has_ended = flags & NGHTTP2_FLAG_END_STREAM;
    }
    nghttp2_hd_inflate_del(inflater);
}

void fuzz_answers_fini(fuzz_answers *answers)
{
    for (size_t i = 0; i < answers->count; i++) {
        wk_buf_fini(&answers->calls[i].headers);
        wk_buf_fini(&answers->calls[i].data);
    }
}

bool fuzz_take_message(wk_str *data, wk_str *message)
{
    if (data->len < WK_GRPC_PREFIX_SIZE ||
        wk_grpc_prefix_size(data->ptr) > data->len - WK_GRPC_PREFIX_SIZE)
        return false;
    *message = (wk_str){data->ptr + WK_GRPC_PREFIX_SIZE, wk_grpc_prefix_size(data->ptr)};
    *data = (wk_str){message->ptr + message->len, data->len - WK_GRPC_PREFIX_SIZE - message->len};
    return true;
}
