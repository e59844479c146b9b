/* generate_response.c: see generate_response.h. Outputs, the server's own members and the
 * response's parameters share one object. Where they share a name too, they win in that order. */
#include "frontend/generate_response.h"

#include "frontend/json_response.h"

static bool is_output(const wk_result *result, wk_str name)
{
    for (size_t i = 0; i < result->output_count; i++)
        if (wk_str_eq(result->outputs[i].name, name))
            return true;
    return false;
}

static bool is_among(const wk_parameter *parameters, size_t count, wk_str name)
{
    for (size_t i = 0; i < count; i++)
        if (wk_str_eq(parameters[i].name, name))
            return true;
    return false;
}

/* Like the next, it leaves a comma after what it writes. */
static char *put_parameter(char *out, const wk_result *result, const wk_parameter *parameter)
{
    if (is_output(result, parameter->name))
        return out;
    out = wk_json_put_parameter(out, parameter);
    *out++ = ',';
    return out;
}

static char *put_output(char *out, const wk_output *output)
{
    out = wk_json_put_string(out, output->name);
    *out++ = ':';
    if (output->count == 1)
        return wk_json_put_elements(out, output);
    *out++ = '[';
    out = wk_json_put_elements(out, output) - (output->count > 0);
    *out++ = ']';
    *out++ = ',';
    return out;
}

static char *put_members(char *out, const wk_result *result)
{
    char digits[WK_DECIMAL_MAX];
    wk_str version = {digits, (size_t)(wk_print_i64(digits, result->model_version) - digits)};
    const wk_parameter all[] = {
        {.name = WK_STR("id"), .type = WK_PARAMETER_STRING, .as_string = result->id},
        {.name = WK_STR("model_name"),
         .type = WK_PARAMETER_STRING,
         .as_string = result->model_name},
        {.name = WK_STR("model_version"), .type = WK_PARAMETER_STRING, .as_string = version},
    };
    size_t skipped = result->id.len == 0;
    const wk_parameter *own = all + skipped;
    size_t own_count = WK_COUNT_OF(all) - skipped;

    for (size_t i = 0; i < own_count; i++)
        out = put_parameter(out, result, &own[i]);
    for (size_t i = 0; i < result->parameter_count; i++)
        if (!is_among(own, own_count, result->parameters[i].name))
            out = put_parameter(out, result, &result->parameters[i]);
    for (size_t i = 0; i < result->output_count; i++)
        out = put_output(out, &result->outputs[i]);
    return out;
}

wk_error *wk_generate_write_response(const wk_result *result, wk_buf *out)
{
    for (size_t i = 0; i < result->output_count; i++)
        if (result->outputs[i].type == WK_TYPE_BYTES)
            WK_TRY(wk_error_append(wk_json_check_is_text(&result->outputs[i]),
                                   ", which infer has and generate lacks"));

    /* This form says less than infer's, so the room for that is enough. */
    char *start = wk_buf_reserve(out, wk_json_response_room(result));
    if (!start)
        return NULL;
    *start = '{';
    char *end = put_members(start + 1, result);
    end[-1] = '}';
    out->len += (size_t)(end - start);
    return NULL;
}
