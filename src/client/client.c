/* client.c: joins a dialect to a channel, and checks what comes back. */
#include "client/dialect.h"

#include <errno.h>

struct wk_client {
    const wk_dialect *dialect;
    wk_channel *channel;
    bool streams;
};

wk_error *wk_client_new(wk_loop *loop, const wk_client_config *config, wk_client **out)
{
    *out = NULL;
    wk_client *client = wk_zalloc(sizeof *client);
    if (!client)
        return wk_error_no_memory();
    client->dialect = config->protocol == WK_CLIENT_HTTP ? &wk_http_dialect : &wk_grpc_dialect;
    client->streams = config->protocol == WK_CLIENT_GRPC_STREAM;
    wk_channel_config channel = {
        .kind = client->dialect->channel,
        .url = config->url ? config->url : "localhost",
        .default_port = client->dialect->default_port,
        .tls = config->tls,
        .headers = config->headers,
        .header_count = config->header_count,
        .timeout_ns = config->timeout_ns,
        .calls_per_connection = config->calls_per_connection,
    };
    wk_error *err = wk_channel_new(loop, &channel, &client->channel);
    if (err)
        free(client);
    else
        *out = client;
    return err;
}

void wk_client_free(wk_client *client)
{
    if (!client)
        return;
    wk_channel_free(client->channel);
    free(client);
}

static void wait_and_destroy(sem_t *ended)
{
    while (sem_wait(ended) != 0 && errno == EINTR) {
    }
    sem_destroy(ended);
}

static wk_error *take_error(wk_transfer *transfer)
{
    wk_error *err = transfer->error;
    transfer->error = NULL;
    return err;
}

typedef struct {
    wk_transfer transfer;
    sem_t ended;
} pending_query;

static void on_query_done(wk_transfer *transfer)
{
    sem_post(&WK_CONTAINER_OF(transfer, pending_query, transfer)->ended);
}

static wk_error *exchange(wk_client *client, pending_query *pending)
{
    sem_init(&pending->ended, 0, 0);
    wk_channel_send(client->channel, &pending->transfer);
    wait_and_destroy(&pending->ended);
    return take_error(&pending->transfer);
}

wk_error *wk_client_fetch(wk_client *client, const char *path, const char *body, int *status,
                          wk_buf *out)
{
    wk_str piece = wk_str_of(body ? body : "");
    pending_query pending = {.transfer = {.path = wk_str_of(path),
                                          .pieces = &piece,
                                          .piece_count = body != NULL,
                                          .done = on_query_done}};
    wk_error *err = exchange(client, &pending);
    *status = err ? 0 : pending.transfer.status;
    if (!err)
        err = wk_http_check_status(&pending.transfer);
    wk_buf_add_str(out, wk_buf_str(&pending.transfer.reply));
    wk_transfer_fini(&pending.transfer);
    return !err && out->failed ? wk_error_no_memory() : err;
}

static wk_error *ask(wk_client *client, wk_query query, wk_model_name model, wk_arena *arena,
                     ProtobufCMessage **out)
{
    pending_query pending = {.transfer.done = on_query_done};
    wk_buf text = {0};
    wk_error *err = client->dialect->write_query(query, model, &text, arena, &pending.transfer);
    if (!err)
        err = exchange(client, &pending);
    if (!err)
        err = client->dialect->read_query(query, &pending.transfer, arena, out);
    wk_transfer_fini(&pending.transfer);
    wk_buf_fini(&text);
    return err;
}

wk_error *wk_client_model_metadata(wk_client *client, wk_model_name model, wk_arena *arena,
                                   const Inference__ModelMetadataResponse **out)
{
    ProtobufCMessage *message = NULL;
    wk_error *err = ask(client, WK_QUERY_METADATA, model, arena, &message);
    *out = (const Inference__ModelMetadataResponse *)message;
    return err;
}

wk_error *wk_client_model_config(wk_client *client, wk_model_name model, wk_arena *arena,
                                 const Inference__ModelConfig **out)
{
    ProtobufCMessage *message = NULL;
    wk_error *err = ask(client, WK_QUERY_CONFIG, model, arena, &message);
    *out = (const Inference__ModelConfig *)message;
    return err;
}

wk_error *wk_client_model_statistics(wk_client *client, wk_model_name model, wk_arena *arena,
                                     const Inference__ModelStatisticsResponse **out)
{
    ProtobufCMessage *message = NULL;
    wk_error *err = ask(client, WK_QUERY_STATISTICS, model, arena, &message);
    *out = (const Inference__ModelStatisticsResponse *)message;
    return err;
}

static wk_error *tell_region(wk_client *client, const wk_client_region *region, bool registers)
{
    pending_query pending = {.transfer.done = on_query_done};
    wk_buf text = {0};
    wk_arena arena = {0};
    wk_error *err =
        client->dialect->write_region(region, registers, &text, &arena, &pending.transfer);
    if (!err)
        err = exchange(client, &pending);
    if (!err)
        err = client->dialect->check_reply(&pending.transfer);
    wk_transfer_fini(&pending.transfer);
    wk_arena_fini(&arena);
    wk_buf_fini(&text);
    return err;
}

wk_error *wk_client_register_region(wk_client *client, const wk_client_region *region)
{
    return tell_region(client, region, true);
}

wk_error *wk_client_unregister_region(wk_client *client, const wk_client_region *region)
{
    return tell_region(client, region, false);
}

static bool size_fits_shape(const wk_client_tensor *tensor)
{
    uint64_t elements;
    if (tensor->type == WK_TYPE_INVALID ||
        !wk_shape_elements(tensor->dims, tensor->rank, &elements))
        return false;
    size_t size = wk_type_size(tensor->type);
    if (size)
        return tensor->data.len % size == 0 && tensor->data.len / size == elements;
    wk_str rest = tensor->data;
    wk_str element;
    while (elements && wk_bytes_next(&rest, &element))
        elements--;
    return elements == 0 && rest.len == 0;
}

static wk_error *read_outcome(wk_inference *inference)
{
    WK_TRY(take_error(&inference->transfer));
    WK_TRY(inference->client->dialect->read_inference(inference));
    for (size_t i = 0; i < inference->output_count; i++) {
        const wk_client_tensor *output = &inference->outputs[i];
        if (!size_fits_shape(output))
            return wk_error_append(wk_bad_reply("output"), " '%s' is %s %s but has %zu bytes",
                                   output->name, wk_type_name(output->type),
                                   wk_shape_text(output->dims, output->rank).text,
                                   output->data.len);
    }
    return NULL;
}

static void on_inference_done(wk_transfer *transfer)
{
    wk_inference *inference = WK_CONTAINER_OF(transfer, wk_inference, transfer);
    inference->error = read_outcome(inference);
    if (inference->error)
        inference->output_count = 0;
    if (inference->done)
        inference->done(inference);
    else
        sem_post(&inference->ended);
}

wk_error *wk_client_infer(wk_client *client, wk_inference *inference)
{
    wk_inference_fini(inference);
    inference->client = client;
    inference->transfer = (wk_transfer){.streamed = client->streams, .done = on_inference_done};
    WK_TRY(client->dialect->write_inference(inference));
    if (!inference->done)
        sem_init(&inference->ended, 0, 0);
    wk_channel_send(client->channel, &inference->transfer);
    return NULL;
}

wk_error *wk_client_encode(const wk_client *client, wk_inference *inference)
{
    inference->envelope.len = 0;
    wk_arena_reset(&inference->arena);
    inference->transfer.streamed = client->streams;
    return client->dialect->write_inference(inference);
}

void wk_client_send_encoded(wk_client *client, const wk_inference *inference, wk_transfer *transfer)
{
    const wk_transfer *encoded = &inference->transfer;
    wk_transfer_reset(transfer);
    transfer->path = encoded->path;
    transfer->pieces = encoded->pieces;
    transfer->piece_count = encoded->piece_count;
    transfer->header = encoded->header;
    transfer->streamed = encoded->streamed;
    wk_channel_send(client->channel, transfer);
}

wk_error *wk_client_check_reply(const wk_client *client, wk_transfer *transfer)
{
    return transfer->error ? wk_error_copy(transfer->error)
                           : client->dialect->check_reply(transfer);
}

void wk_inference_wait(wk_inference *inference)
{
    wait_and_destroy(&inference->ended);
}

const wk_client_tensor *wk_inference_output(const wk_inference *inference, const char *name)
{
    for (size_t i = 0; i < inference->output_count; i++) {
        if (strcmp(inference->outputs[i].name, name) == 0)
            return &inference->outputs[i];
    }
    return NULL;
}

void wk_inference_fini(wk_inference *inference)
{
    wk_error_free(inference->error);
    inference->error = NULL;
    inference->outputs = NULL;
    inference->output_count = 0;
    memset(&inference->reply, 0, sizeof inference->reply);
    wk_transfer_fini(&inference->transfer);
    wk_buf_fini(&inference->envelope);
    wk_arena_reset(&inference->arena);
}
