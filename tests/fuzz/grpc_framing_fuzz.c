/* grpc_framing_fuzz.c: the gRPC server, on any bytes after HTTP/2's preface. It echoes each
 * message, and a call that ends must end the same however the bytes are split. The path's last
 * letter says how: `s` is a stream, `z` is compressed, and `r` is refused. */
#include "frames.h"
#include "net/body.h"
#include "net/budget.h"
#include "net/grpc_server.h"
#include "peer.h"

static bool asks(const wk_grpc_call *call, char letter)
{
    return wk_str_ends(call->path, (wk_str){&letter, 1});
}

/* The status's text gives the metadata back. */
static void finish(wk_grpc_call *call)
{
    wk_buf text = {0};
    for (const wk_grpc_metadata *item = call->metadata; item; item = item->next)
        wk_buf_addf(&text, "%.*s=%.*s;", WK_STR_ARG(item->name), WK_STR_ARG(item->value));
    wk_grpc_finish(call, asks(call, 'r') ? WK_GRPC_NOT_FOUND : WK_GRPC_OK, wk_buf_str(&text));
    wk_buf_fini(&text);
}

static void echo(wk_grpc_call *call, wk_grpc_message message)
{
    wk_grpc_send(call, &(wk_grpc_reply){.pieces = &message.data,
                                        .piece_count = 1,
                                        .release = wk_body_free,
                                        .object = message.body});
    if (!asks(call, 's'))
        finish(call);
}

static void ignore(wk_grpc_call *call)
{
    (void)call;
}

static void open_call(wk_grpc_call *call)
{
    static const wk_grpc_events unary = {.message = echo, .cancel = ignore};
    static const wk_grpc_events stream = {
        .message = echo, .cancel = ignore, .end = finish, .drain = finish};
    call->compression_level = asks(call, 'z');
    if (asks(call, 'r'))
        finish(call);
    else
        call->events = asks(call, 's') ? &stream : &unary;
}

static void converse(wk_str input, fuzz_split split, fuzz_answers *answers)
{
    wk_grpc_server server = {.open = open_call};
    wk_buf heard = {0};
    fuzz_converse(&(fuzz_port){.service = {&wk_grpc_protocol, &server}}, input, split, &heard);
    fuzz_answers_init(answers, wk_buf_str(&heard));
    wk_buf_fini(&heard);
}

static const fuzz_answer *find_ended(const fuzz_answers *answers, uint32_t stream)
{
    for (size_t i = 0; i < answers->count; i++)
        if (answers->calls[i].stream == stream && answers->calls[i].has_ended)
            return &answers->calls[i];
    return NULL;
}

/* A reset or a broken frame may overtake an answer, and a deadline may pass. Those who ask for
 * every split send none of these. */
static void compare(const fuzz_answer *first, const fuzz_answers *others)
{
    const fuzz_answer *second = find_ended(others, first->stream);
    FUZZ_CHECK(!fuzz_every_split || first->has_ended == (second != NULL));
    if (!first->has_ended || !second || first->status == WK_GRPC_DEADLINE_EXCEEDED ||
        second->status == WK_GRPC_DEADLINE_EXCEEDED)
        return;
    fuzz_same(wk_buf_str(&first->headers), wk_buf_str(&second->headers));
    fuzz_same(wk_buf_str(&first->data), wk_buf_str(&second->data));
}

/* Shows each call's stream, status and data. */
static void check(const fuzz_answers *answers)
{
    wk_buf shown = {0};
    for (const fuzz_answer *call = answers->calls; call < answers->calls + answers->count; call++) {
        wk_str rest = wk_buf_str(&call->data);
        wk_buf_addf(&shown, "%u %d %zu\n", call->stream, call->status, rest.len);
        wk_buf_add_str(&shown, rest);
        for (wk_str message; fuzz_take_message(&rest, &message);)
            continue;
        FUZZ_CHECK(call->status != WK_GRPC_OK || !rest.len);
    }
    fuzz_show(wk_buf_str(&shown));
    wk_buf_fini(&shown);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    wk_buf bytes = {0};
    fuzz_add_preface(&bytes);
    wk_buf_add(&bytes, data, size);
    wk_str input = wk_buf_str(&bytes);
    fuzz_answers whole, again;
    wk_budget_set((size_t)16 << 20);
    converse(input, FUZZ_WHOLE, &whole);
    check(&whole);
    fuzz_split split;
    for (size_t i = 0; fuzz_split_at(input, i, &split); i++) {
        converse(input, split, &again);
        for (size_t call = 0; call < whole.count; call++)
            compare(&whole.calls[call], &again);
        fuzz_answers_fini(&again);
    }
    fuzz_answers_fini(&whole);
    wk_buf_fini(&bytes);
    return 0;
}
