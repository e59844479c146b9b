/* client.h: a KServe v2 inference client, the same over HTTP and gRPC, for any such server.
 * It runs on a loop that its owner lends. An error from the server keeps the server's words, which
 * may hold any character. */
#pragma once

#include "base/arena.h"
#include "base/tensor.h"
#include "frontend/parameter.h"
#include "net/client_channel.h"

#include "grpc_service.pb-c.h"

#include <semaphore.h>

typedef struct wk_client wk_client;

typedef enum {
    WK_CLIENT_HTTP,
    WK_CLIENT_GRPC,
    WK_CLIENT_GRPC_STREAM, /* every inference on one stream; each must have exactly one reply */
} wk_client_protocol;

typedef struct {
    wk_client_protocol protocol;
    const char *url; /* NULL for localhost. The port defaults to 8000, or 8001 for gRPC. */
    wk_channel_tls tls;
    const wk_header *headers;
    size_t header_count;
    uint64_t timeout_ns;           /* for each request; 0 for never */
    uint32_t calls_per_connection; /* gRPC; 0 for as many as the server allows */
} wk_client_config;

/* Thread: not the loop's. Blocks until it is connected. Borrows loop, the headers and the text of
 * tls until wk_client_free returns. */
WK_NODISCARD wk_error *wk_client_new(wk_loop *loop, const wk_client_config *config,
                                     wk_client **out);

/* Thread: not the loop's. Inferences in flight end with WK_CANCELLED first. Accepts NULL. */
void wk_client_free(wk_client *client);

typedef struct {
    const char *name;
    const char *version; /* NULL or empty for the server's choice */
} wk_model_name;

/* Thread: not the loop's; all block. The whole message lives in arena. */
WK_NODISCARD wk_error *wk_client_model_metadata(wk_client *client, wk_model_name model,
                                                wk_arena *arena,
                                                const Inference__ModelMetadataResponse **out);
WK_NODISCARD wk_error *wk_client_model_config(wk_client *client, wk_model_name model,
                                              wk_arena *arena, const Inference__ModelConfig **out);
WK_NODISCARD wk_error *wk_client_model_statistics(wk_client *client, wk_model_name model,
                                                  wk_arena *arena,
                                                  const Inference__ModelStatisticsResponse **out);

typedef struct {
    const char *name;
    uint64_t size;
    const char *key;    /* of an object of shm_open; NULL for memory on a GPU */
    wk_str cuda_handle; /* the IPC handle of that memory, which is on GPU 0 */
} wk_client_region;

/* Thread: not the loop's; both block. */
WK_NODISCARD wk_error *wk_client_register_region(wk_client *client, const wk_client_region *region);
WK_NODISCARD wk_error *wk_client_unregister_region(wk_client *client,
                                                   const wk_client_region *region);

/* Thread: not the loop's; blocks. For HTTP only: a GET, or with a body a POST. Adds the reply to
 * out. *status is 0 if none came; any but 200 is an error too. */
WK_NODISCARD wk_error *wk_client_fetch(wk_client *client, const char *path, const char *body,
                                       int *status, wk_buf *out);

typedef struct {
    const char *name;
    wk_type type;
    const int64_t *dims;
    size_t rank;
    wk_str data; /* as on the wire; not aligned in a reply */
} wk_client_tensor;

typedef struct {
    const char *name;
    uint32_t classes; /* if not 0, ask for that many top classes in place of the values */
} wk_client_output;

/* Where a tensor is in shared memory. */
typedef struct {
    const char *region; /* NULL if it travels in the message after all */
    uint64_t offset;
    uint64_t size;
} wk_client_span;

/* Lives inside its owner, which zeroes it and fills in the first part. That part and what it
 * points to must stay until the inference has ended. It may then be sent again. */
typedef struct wk_inference {
    wk_model_name model;
    const char *id; /* optional */
    const wk_parameter *parameters;
    size_t parameter_count;
    const wk_client_tensor *inputs;
    size_t input_count;
    const wk_client_output *wanted; /* none means all */
    size_t wanted_count;
    const wk_client_span *input_spans;            /* optional; one for each input */
    const wk_client_span *wanted_spans;           /* the same; only for wk_client_encode */
    void (*done)(struct wk_inference *inference); /* on the loop; NULL to use wk_inference_wait */

    /* The outcome, until it is sent again or wk_inference_fini. Each output's size fits its shape.
     */
    wk_error *error;
    wk_client_tensor *outputs;
    size_t output_count;
    struct {
        wk_str id;
        wk_str model_version;
        wk_parameter *parameters;
        size_t parameter_count;
    } reply;

    /* The client's. */
    wk_client *client;
    wk_transfer transfer;
    wk_buf envelope;
    wk_arena arena;
    sem_t ended;
} wk_inference;

/* Thread: any. Tensors are not copied. On failure nothing was sent and done does not run. */
WK_NODISCARD wk_error *wk_client_infer(wk_client *client, wk_inference *inference);

/* Thread: not the loop's. Once for each inference that was sent without done. */
void wk_inference_wait(wk_inference *inference);

/* NULL if the reply has no output of this name. */
const wk_client_tensor *wk_inference_output(const wk_inference *inference, const char *name);

void wk_inference_fini(wk_inference *inference);

/* ---- For load: a request is encoded once, and its replies are not taken apart. Thread: any. ----
 */

/* Encodes the first part for any client of this one's protocol. Called again, it reuses its memory
 * and the storage lent to the arena. */
WK_NODISCARD wk_error *wk_client_encode(const wk_client *client, wk_inference *inference);

/* The owner sets the transfer's done and timed, and may send it again from done. Any number of
 * transfers may borrow one inference at a time. */
void wk_client_send_encoded(wk_client *client, const wk_inference *inference,
                            wk_transfer *transfer);

/* From done: NULL if the server says that the inference succeeded. */
WK_NODISCARD wk_error *wk_client_check_reply(const wk_client *client, wk_transfer *transfer);
