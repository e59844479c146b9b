/* message_text.h: any protobuf-c message, from and to protobuf's text format. */
#pragma once

#include "config/message.h"
#include "config/source.h"

/* The whole message lives in arena, and knows its places in the source. */
WK_NODISCARD wk_error *wk_message_from_text(const wk_message_type *type, const wk_source *source,
                                            wk_arena *arena, wk_message **out);

/* The fields that are set, one to a line. Look at out->failed afterwards. */
void wk_message_to_text(const wk_message *message, wk_buf *out);
