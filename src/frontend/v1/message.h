/* message.h: writes a protobuf-c message as Triton 1.12 would: by field number, without what is
 * not set, and without the fields that a model's config has gained since. */
#pragma once

#include "base/buf.h"
#include "config/message.h"
#include "frontend/v1/writer.h"

/* The fields of message, at the writer's depth. */
void wk_v1_put_fields(wk_v1_writer *w, const wk_message *message);

/* Protobuf's JSON mapping: camelCase, with 64-bit numbers in quotes. Look at out->failed
 * afterwards. */
void wk_v1_add_json(wk_buf *out, const wk_message *message);
