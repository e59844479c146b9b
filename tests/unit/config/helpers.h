/* helpers.h: what the tests of configs share. */
#pragma once

#include "config/config.h"
#include "support.h"

/* A text and a part of what it must give: its JSON form, or its error. */
typedef struct {
    const char *text;
    const char *part;
} example;

/* Parses text as config.pbtxt, which must succeed. */
wk_config *parsed(const char *text);

/* Every step of a load but the backend's, for a model named m. Takes nothing. */
WK_NODISCARD wk_error *complete(wk_config *config);

void assert_json_has(const wk_config *config, const char *part);

/* A message whose one field, `child`, is of its own type. */
extern const ProtobufCMessageDescriptor nested_type;
