/* grpc_api_fuzz.c: one call of any gRPC method, to real models and back. It must end with a status,
 * and its replies must be protobuf.
 * An input is the method's path and then each message, as parts. */
#include "base/proto_wire.h"
#include "frames.h"
#include "frontend/grpc_frontend.h"
#include "peer.h"
#include "server.h"

#include "grpc_service.pb-c.h"

#include <nghttp2/nghttp2.h>

#define MAX_TEXT_SIZE 126 /* whose size is one byte in a header block */
#define MAX_FRAME_SIZE 16384

static const struct {
    const char *method;
    const ProtobufCMessageDescriptor *type;
} replies[] = {
    {"/ModelInfer", &inference__model_infer_response__descriptor},
    {"/ModelStreamInfer", &inference__model_stream_infer_response__descriptor},
    {"/ModelMetadata", &inference__model_metadata_response__descriptor},
    {"/ModelConfig", &inference__model_config_response__descriptor},
    {"/ModelStatistics", &inference__model_statistics_response__descriptor},
    {"/RepositoryIndex", &inference__repository_index_response__descriptor},
    {"/LogSettings", &inference__log_settings_response__descriptor},
};

static void add_header(wk_buf *block, const char *name, wk_str value)
{
    wk_buf_addf(block, "%c%c%s%c", 0, (int)strlen(name), name, (int)value.len);
    wk_buf_add_str(block, value);
}

static void write_call(wk_str path, wk_str rest, wk_buf *out)
{
    wk_buf payload = {0};
    add_header(&payload, ":method", WK_STR("POST"));
    add_header(&payload, ":scheme", WK_STR("http"));
    add_header(&payload, ":authority", WK_STR("a"));
    add_header(&payload, ":path", path);
    add_header(&payload, "content-type", WK_STR("application/grpc"));
    add_header(&payload, "te", WK_STR("trailers"));
    add_header(&payload, "x-forwarded", WK_STR("value"));
    fuzz_add_preface(out);
    fuzz_add_frame(out, NGHTTP2_SETTINGS, 0, 0, WK_STR("\0\4\x40\0\0\0")); /* a large window */
    fuzz_add_frame(out, NGHTTP2_WINDOW_UPDATE, 0, 0, WK_STR("\x40\0\0\0"));
    fuzz_add_frame(out, NGHTTP2_HEADERS, NGHTTP2_FLAG_END_HEADERS, 1, wk_buf_str(&payload));
    do {
        wk_str message = fuzz_take_part(&rest);
        char prefix[WK_GRPC_PREFIX_SIZE];
        message.len = WK_MIN(message.len, MAX_FRAME_SIZE - sizeof prefix);
        wk_grpc_prefix_write(prefix, false, (uint32_t)message.len);
        payload.len = 0;
        wk_buf_add(&payload, prefix, sizeof prefix);
        wk_buf_add_str(&payload, message);
        fuzz_add_frame(out, NGHTTP2_DATA, rest.len ? 0 : NGHTTP2_FLAG_END_STREAM, 1,
                       wk_buf_str(&payload));
    } while (rest.len);
    wk_buf_fini(&payload);
}

static void check_message(wk_str path, wk_str message)
{
    wk_proto_reader reader = {.rest = message};
    for (wk_proto_field field; wk_proto_next(&reader, &field);)
        continue;
    FUZZ_CHECK(!reader.malformed);
    for (size_t i = 0; i < WK_COUNT_OF(replies); i++) {
        if (!wk_str_ends(path, wk_str_of(replies[i].method)))
            continue;
        ProtobufCMessage *reply = protobuf_c_message_unpack(replies[i].type, NULL, message.len,
                                                            (const uint8_t *)message.ptr);
        FUZZ_CHECK(reply);
        protobuf_c_message_free_unpacked(reply, NULL);
    }
}

static bool is_path(wk_str path)
{
    for (size_t i = 0; i < path.len; i++)
        if (path.ptr[i] <= ' ' || path.ptr[i] > '~')
            return false;
    return wk_str_starts(path, WK_STR("/")) && path.len <= MAX_TEXT_SIZE;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    wk_str input = fuzz_input(data, size);
    wk_str path = fuzz_take_part(&input);
    if (!is_path(path))
        return 0;
    wk_buf request = {0}, heard = {0};
    write_call(path, input, &request);
    wk_grpc_frontend grpc;
    wk_service service = wk_grpc_frontend_init(&grpc, fuzz_frontend(), &(wk_grpc_settings){0});
    fuzz_converse(&(fuzz_port){service, fuzz_await_models}, wk_buf_str(&request), FUZZ_WHOLE,
                  &heard);

    fuzz_answers answers;
    fuzz_answers_init(&answers, wk_buf_str(&heard));
    const fuzz_answer *call = answers.calls;
    FUZZ_CHECK(answers.count == 1 && call->has_ended && call->status >= 0);
    wk_str rest = wk_buf_str(&call->data);
    fuzz_show(rest.len ? rest : wk_buf_str(&call->headers));
    for (wk_str message; fuzz_take_message(&rest, &message);)
        check_message(path, message);
    FUZZ_CHECK(!rest.len);
    fuzz_answers_fini(&answers);
    wk_buf_fini(&request);
    wk_buf_fini(&heard);
    return 0;
}
