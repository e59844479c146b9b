/* json_tree.h: JSON text as jansson's tree, for text that protobuf's parser would take. */
#pragma once

#include "base/error.h"
#include "base/str.h"

#include <jansson.h>

/* Beyond JSON it takes keys without quotes, single quotes, control characters in strings, and a
 * comma before a closing bracket. An integer of 19 digits or more may arrive as a string, which
 * protobuf's JSON mapping reads alike. The caller owns the tree. */
WK_NODISCARD wk_error *wk_json_parse(wk_str text, json_t **out);
