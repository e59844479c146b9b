/* policy.c: see policy.h. */
#include "trace/policy.h"

#include "base/suggest.h"
#include "whelk/whelk.h"

#include <jansson.h>

static const struct {
    const char *name;
    int64_t min;
} fields[] = {
    [WK_POLICY_LEVEL] = {"trace_level", 0},
    [WK_POLICY_RATE] = {"trace_rate", 0},
    [WK_POLICY_COUNT] = {"trace_count", -1},
    [WK_POLICY_FREQUENCY] = {"log_frequency", 0},
};

void wk_policy_inherit(wk_policy *policy, const wk_policy *parent)
{
    for (int i = 0; i < WK_POLICY_SIZE; i++)
        if (!policy->is_own[i])
            policy->values[i] = parent->values[i];
}

wk_error *wk_policy_read_number(wk_policy_field field, wk_str text, int64_t *out)
{
    int64_t number;
    if (!wk_str_to_i64(text, &number) || number < fields[field].min || number > INT32_MAX)
        return wk_errorf(WK_INVALID_ARG, "expected a whole number from %d to %d, got '%.*s'",
                         (int)fields[field].min, INT32_MAX, WK_STR_ARG(text));
    *out = number;
    return NULL;
}

static wk_str text_of(const json_t *value)
{
    return json_is_string(value) ? (wk_str){json_string_value(value), json_string_length(value)}
                                 : WK_STR("");
}

static wk_error *read_levels(const json_t *list, int64_t *out)
{
    if (!json_is_array(list))
        return wk_errorf(WK_INVALID_ARG, "'trace_level' must be a list, such as [\"TIMESTAMPS\"]");
    *out = TRITONSERVER_TRACE_LEVEL_DISABLED;
    for (size_t i = 0; i < json_array_size(list); i++) {
        wk_str word = text_of(json_array_get(list, i));
        if (wk_str_eq(word, WK_STR("TIMESTAMPS")))
            *out |= TRITONSERVER_TRACE_LEVEL_TIMESTAMPS;
        else if (wk_str_eq(word, WK_STR("TENSORS")))
            *out |= TRITONSERVER_TRACE_LEVEL_TENSORS;
        else if (!wk_str_eq(word, WK_STR("OFF")))
            return wk_errorf(
                WK_INVALID_ARG,
                "'trace_level' takes the strings OFF, TIMESTAMPS and TENSORS, not '%.*s'",
                WK_STR_ARG(word));
        else if (json_array_size(list) > 1)
            return wk_errorf(WK_INVALID_ARG, "Expect only one trace level 'OFF' is specified: it "
                                             "cannot be combined with another");
    }
    return NULL;
}

static wk_error *read_field(wk_policy *policy, wk_policy_field field, const json_t *value)
{
    policy->is_own[field] =
        !json_is_null(value) && (!json_is_array(value) || json_array_size(value));
    if (!policy->is_own[field])
        return NULL;
    if (field == WK_POLICY_LEVEL)
        return read_levels(value, &policy->values[field]);

    char *written = json_is_string(value) ? NULL : json_dumps(value, JSON_ENCODE_ANY);
    wk_error *err = wk_policy_read_number(field, written ? wk_str_of(written) : text_of(value),
                                          &policy->values[field]);
    free(written);
    return wk_error_wrap(err, "Unable to parse '%s'", fields[field].name);
}

static wk_error *read_member(const char *name, const json_t *value, const json_t *fixed,
                             wk_policy_changes *out)
{
    wk_suggestion meant = {.wrong = wk_str_of(name)};
    for (int i = 0; i < WK_POLICY_SIZE; i++) {
        if (strcmp(name, fields[i].name) == 0) {
            out->is_named[i] = true;
            return read_field(&out->to, (wk_policy_field)i, value);
        }
        wk_suggestion_offer(&meant, fields[i].name);
    }
    const json_t *now = json_object_get(fixed, name);
    if (now && (json_is_null(value) || json_equal(now, value)))
        return NULL;
    if (now)
        return wk_errorf(WK_UNSUPPORTED,
                         "'%s' cannot change while the server runs: set it with --trace-config",
                         name);
    const char *likely = wk_suggestion_likely(&meant);
    return wk_errorf(WK_INVALID_ARG, "there is no trace setting '%.*s': use %s",
                     WK_STR_ARG(meant.wrong),
                     likely ? likely : "trace_level, trace_rate, trace_count or log_frequency");
}

static wk_error *read_members(json_t *members, const json_t *fixed, wk_policy_changes *out)
{
    if (!json_is_object(members))
        return wk_errorf(WK_INVALID_ARG, "trace settings must be a JSON object, such as "
                                         "{\"trace_level\":[\"TIMESTAMPS\"]}");
    /* A caller who could name the file could overwrite any that the server may write. */
    if (json_object_get(members, "trace_file"))
        return wk_errorf(WK_UNSUPPORTED,
                         "trace file location can not be updated through network protocol");
    for (void *at = json_object_iter(members); at; at = json_object_iter_next(members, at))
        WK_TRY(read_member(json_object_iter_key(at), json_object_iter_value(at), fixed, out));
    return NULL;
}

wk_error *wk_policy_read_changes(wk_str json, wk_str fixed, wk_policy_changes *out)
{
    *out = (wk_policy_changes){0};
    json_error_t problem;
    json_t *members = json_loadb(json.ptr, json.len, JSON_DECODE_ANY, &problem);
    if (!members && json_error_code(&problem) == json_error_out_of_memory)
        return wk_error_no_memory();
    if (!members)
        return wk_errorf(WK_INVALID_ARG, "failed to parse the request JSON buffer: %s at %d",
                         problem.text, problem.position);
    json_t *fixed_members = json_loadb(fixed.ptr, fixed.len, 0, NULL);
    wk_error *err =
        fixed_members ? read_members(members, fixed_members, out) : wk_error_no_memory();
    json_decref(fixed_members);
    json_decref(members);
    return err;
}

void wk_policy_apply(wk_policy *policy, const wk_policy_changes *changes)
{
    for (int i = 0; i < WK_POLICY_SIZE; i++) {
        if (changes->is_named[i]) {
            policy->values[i] = changes->to.values[i];
            policy->is_own[i] = changes->to.is_own[i];
        }
    }
}

void wk_policy_describe(const wk_policy *policy, bool with_frequency, wk_buf *out)
{
    bool timestamps = policy->values[WK_POLICY_LEVEL] & TRITONSERVER_TRACE_LEVEL_TIMESTAMPS;
    bool tensors = policy->values[WK_POLICY_LEVEL] & TRITONSERVER_TRACE_LEVEL_TENSORS;
    const char *words[2][2] = {{"OFF", "TENSORS"}, {"TIMESTAMPS", "TIMESTAMPS\",\"TENSORS"}};
    wk_buf_addf(out, "\"trace_level\":[\"%s\"],", words[timestamps][tensors]);
    for (int i = WK_POLICY_RATE; i < WK_POLICY_SIZE; i++)
        if (i != WK_POLICY_FREQUENCY || with_frequency)
            wk_buf_addf(out, "\"%s\":\"%lld\",", fields[i].name, (long long)policy->values[i]);
}
