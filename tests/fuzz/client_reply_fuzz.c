/* client_reply_fuzz.c: what a server says to our clients. A reply must read the same however it is
 * split, and its outputs must lie in memory that can be read. The first byte says what follows:
 *   g  a gRPC message
 *   s  one of a stream
 *   c  a gRPC call's status, its text and its data, as parts
 * and after any other, an HTTP reply. */
#include "client/dialect.h"
#include "fuzz.h"
#include "net/client_call.h"
#include "net/client_reply.h"

/* Sets *outcome to all that the parser made of it. Returns whether the reply is whole. */
static bool parse_http(wk_str input, fuzz_split split, wk_transfer *transfer, wk_buf *outcome)
{
    wk_reply_parser parser = {0};
    size_t unused = 0;
    while (input.len && parser.state != WK_REPLY_DONE) {
        wk_str piece = fuzz_take_piece(&input, &split);
        char *copy = fuzz_copy(piece);
        piece.ptr = copy;
        bool is_valid = fuzz_accepts(wk_reply_parse(&parser, &piece, transfer));
        free(copy);
        if (!is_valid)
            return false;
        unused = piece.len + input.len;
    }
    wk_buf_addf(outcome, "%d %d %d %zu ", (int)parser.state, parser.keep_alive, transfer->status,
                unused);
    wk_buf_add_str(outcome, wk_buf_str(&transfer->head));
    wk_buf_add_str(outcome, wk_buf_str(&transfer->reply));
    return parser.state == WK_REPLY_DONE || parser.state == WK_REPLY_UNTIL_CLOSE;
}

static bool parse_call(wk_str input, fuzz_split split, wk_transfer *transfer, wk_buf *outcome)
{
    wk_client_call call;
    wk_client_call_init(&call, false);
    wk_client_call_add(&call, transfer);
    wk_client_call_header(&call, WK_STR(":status"), WK_STR("200"));
    wk_client_call_header(&call, WK_STR("grpc-status"), fuzz_take_part(&input));
    wk_client_call_header(&call, WK_STR("grpc-message"), fuzz_take_part(&input));
    wk_error *err = NULL;
    while (!err && input.len)
        err = wk_client_call_read(&call, fuzz_take_piece(&input, &split));
    if (!err)
        err = wk_client_call_outcome(&call);
    wk_buf_add_str(outcome, err ? wk_str_of(err->message) : wk_buf_str(&transfer->reply));
    wk_list_remove(&transfer->link); /* it has no channel to be finished on */
    wk_client_call_fini(&call, NULL);
    return fuzz_accepts(err);
}

static bool parse_in_pieces(__typeof__(parse_http) parse, wk_str input, wk_transfer *transfer)
{
    wk_buf whole = {0};
    bool is_whole = parse(input, FUZZ_WHOLE, transfer, &whole);
    fuzz_split split;
    for (size_t i = 0; fuzz_split_at(input, i, &split); i++) {
        wk_transfer other = {0};
        wk_buf again = {0};
        parse(input, split, &other, &again);
        fuzz_same(wk_buf_str(&whole), wk_buf_str(&again));
        wk_buf_fini(&again);
        wk_transfer_fini(&other);
    }
    wk_buf_fini(&whole);
    return is_whole;
}

static void read_reply(const wk_dialect *dialect, wk_inference *inference)
{
    static const wk_query queries[] = {WK_QUERY_METADATA, WK_QUERY_CONFIG, WK_QUERY_STATISTICS};
    for (size_t i = 0; i < WK_COUNT_OF(queries); i++) {
        ProtobufCMessage *message;
        fuzz_accepts(
            dialect->read_query(queries[i], &inference->transfer, &inference->arena, &message));
    }
    if (!fuzz_accepts(dialect->read_inference(inference)))
        return;
    for (size_t i = 0; i < inference->output_count; i++) {
        const wk_client_tensor *output = &inference->outputs[i];
        free(fuzz_copy(wk_str_of(output->name)));
        free(fuzz_copy(output->data));
        free(fuzz_copy((wk_str){(const char *)output->dims, output->rank * sizeof(int64_t)}));
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    wk_str input = fuzz_input(data, size);
    unsigned letter = fuzz_take_byte(&input);
    wk_inference inference = {.transfer.streamed = letter == 's'};
    if (letter == 'g' || letter == 's') {
        inference.transfer.reply =
            (wk_buf){.ptr = fuzz_copy(input), .len = input.len, .capacity = input.len};
        read_reply(&wk_grpc_dialect, &inference);
    } else if (parse_in_pieces(letter == 'c' ? parse_call : parse_http, input,
                               &inference.transfer)) {
        read_reply(letter == 'c' ? &wk_grpc_dialect : &wk_http_dialect, &inference);
    }
    wk_transfer_fini(&inference.transfer);
    wk_arena_fini(&inference.arena);
    return 0;
}
