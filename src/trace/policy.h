/* policy.h: the four settings that the trace API can change, for the server or for one model. */
#pragma once

#include "base/buf.h"
#include "base/error.h"

typedef enum {
    WK_POLICY_LEVEL,     /* bits of TRITONSERVER_InferenceTraceLevel */
    WK_POLICY_RATE,      /* one request in so many is traced; 0 for none */
    WK_POLICY_COUNT,     /* how many more are; -1 for no end */
    WK_POLICY_FREQUENCY, /* traces in each numbered file; 0 for a single file */
    WK_POLICY_SIZE,
} wk_policy_field;

typedef struct {
    int64_t values[WK_POLICY_SIZE];
    bool is_own[WK_POLICY_SIZE]; /* else it is inherited */
} wk_policy;

/* Gives the fields that are not the policy's own their values from parent. */
void wk_policy_inherit(wk_policy *policy, const wk_policy *parent);

/* Reads a number for a field other than the level. The error says what was expected. */
WK_NODISCARD wk_error *wk_policy_read_number(wk_policy_field field, wk_str text, int64_t *out);

typedef struct {
    bool is_named[WK_POLICY_SIZE];
    wk_policy to;
} wk_policy_changes;

/* Reads the JSON object of a POST, in which null makes a field inherited. `fixed` is the object of
 * the settings that cannot change: they may be repeated as they are. */
WK_NODISCARD wk_error *wk_policy_read_changes(wk_str json, wk_str fixed, wk_policy_changes *out);
void wk_policy_apply(wk_policy *policy, const wk_policy_changes *changes);

/* Adds the fields as members of a JSON object, each followed by a comma. */
void wk_policy_describe(const wk_policy *policy, bool with_frequency, wk_buf *out);
