/* hint.h: the end of an error message about a name that the schema lacks. */
#pragma once

#include "base/buf.h"
#include "config/message.h"

/* Says which field of type was probably meant, and where under root a field of this very name is
 * valid. What is added starts with "; ". Returns the former if there is no such place, or NULL. */
const wk_field *wk_hint_field(const wk_message_type *root, const wk_message_type *type,
                              wk_str wrong, wk_buf *out);

/* Says which value was probably meant and returns it, or else lists them and returns NULL. What is
 * added starts with "; ". */
const ProtobufCEnumValue *wk_hint_enum(const ProtobufCEnumDescriptor *type, wk_str wrong,
                                       wk_buf *out);
