/* json_tree.h: JSON text as jansson's tree, for text that may hold any 64-bit integer. */
#pragma once

#include "base/error.h"
#include "base/str.h"

#include <jansson.h>

/* If an integer exceeds INT64_MAX, every integer of 19 digits or more arrives as a string, which
 * protobuf's JSON mapping reads alike. The caller owns the tree. */
WK_NODISCARD wk_error *wk_json_parse(wk_str text, json_t **out);
