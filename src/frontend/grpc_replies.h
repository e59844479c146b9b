/* grpc_replies.h: turns the JSON that an operation answers into the message of a gRPC method. */
#pragma once

#include "base/buf.h"
#include "base/error.h"

#include <protobuf-c/protobuf-c.h>

/* How a reply is made. */
typedef struct wk_grpc_reply_form {
    /* Adds the message to out; look at out->failed afterwards. NULL for an empty message. */
    wk_error *(*write)(const struct wk_grpc_reply_form *form, wk_str json, wk_buf *out);

    /* For wk_grpc_write_by_schema: the reply's type, and the field of it that the JSON stands for,
     * or NULL for the whole. */
    const ProtobufCMessageDescriptor *type;
    const char *field;
} wk_grpc_reply_form;

typedef wk_error *wk_grpc_writer(const wk_grpc_reply_form *form, wk_str json, wk_buf *out);

/* The last three are for the replies that are shaped otherwise than their JSON. */
wk_grpc_writer wk_grpc_write_by_schema, wk_grpc_write_regions, wk_grpc_write_trace_settings,
    wk_grpc_write_log_settings;

/* These take the answer of a check in place of JSON. */
wk_grpc_writer wk_grpc_write_check, wk_grpc_write_health;
