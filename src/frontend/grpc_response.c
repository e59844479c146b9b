/* grpc_response.c: see grpc_response.h. A message is measured first, so that every length is known
 * when it is written and nothing is moved. */
#include "frontend/grpc_response.h"

#include "base/proto_wire.h"
#include "frontend/grpc_parameter.h"
#include "net/grpc_wire.h"

enum {
    MODEL_NAME = 1,
    MODEL_VERSION,
    ID,
    PARAMETERS,
    OUTPUTS,
    RAW_OUTPUT_CONTENTS
};
enum {
    OUTPUT_NAME = 1,
    OUTPUT_DATATYPE,
    OUTPUT_SHAPE
};
enum {
    STREAM_ERROR_MESSAGE = 1,
    STREAM_INFER_RESPONSE
};

/* A tensor up to this size is written in line: a piece of its own would cost more. */
#define SMALL_TENSOR_SIZE ((size_t)128)

typedef struct {
    wk_grpc_form form;
    wk_str error;
    wk_str model;
    wk_str version;
    wk_str id;
    const wk_parameter *final; /* may be NULL */
    const wk_parameter *parameters;
    size_t parameter_count;
    const wk_output *outputs;
    size_t output_count;
} response;

/* Replaces each stray byte with '?', in a copy. */
static wk_error *mend(wk_arena *arena, wk_str *text)
{
    if (wk_utf8_valid(*text))
        return NULL;
    char *copy = wk_arena_copy(arena, text->ptr, text->len);
    if (!copy)
        return wk_error_no_memory();
    for (size_t at = 0; at < text->len;) {
        size_t length = wk_utf8_length((wk_str){copy + at, text->len - at});
        if (length)
            at += length;
        else
            copy[at++] = '?';
    }
    text->ptr = copy;
    return NULL;
}

static size_t text_size(uint32_t number, wk_str text)
{
    return text.len ? wk_proto_bytes_size(number, text.len) : 0;
}

static char *put_text(char *out, uint32_t number, wk_str text)
{
    return text.len ? wk_proto_put_bytes(out, number, text) : out;
}

static size_t shape_size(const wk_output *output)
{
    size_t size = 0;
    for (size_t i = 0; i < output->rank; i++)
        size += wk_proto_varint_size((uint64_t)output->shape[i]);
    return size;
}

static size_t output_size(const wk_output *output, wk_str type, size_t shape)
{
    return text_size(OUTPUT_NAME, output->name) + text_size(OUTPUT_DATATYPE, type) +
           (shape ? wk_proto_bytes_size(OUTPUT_SHAPE, shape) : 0);
}

static char *put_output(char *out, const wk_output *output)
{
    wk_str type = wk_str_of(wk_type_name(output->type));
    size_t shape = shape_size(output);
    out = wk_proto_put_length(out, OUTPUTS, output_size(output, type, shape));
    out = put_text(out, OUTPUT_NAME, output->name);
    out = put_text(out, OUTPUT_DATATYPE, type);
    if (shape)
        out = wk_proto_put_length(out, OUTPUT_SHAPE, shape);
    for (size_t i = 0; i < output->rank; i++)
        out = wk_proto_put_varint(out, (uint64_t)output->shape[i]);
    return out;
}

/* The size of the ModelInferResponse. *apart is how much of it lies in pieces of its own. */
static size_t measure(const response *r, size_t *apart)
{
    size_t size = text_size(MODEL_NAME, r->model) + text_size(MODEL_VERSION, r->version) +
                  text_size(ID, r->id);
    if (r->final)
        size += wk_grpc_parameter_size(PARAMETERS, r->final);
    for (size_t i = 0; i < r->parameter_count; i++)
        size += wk_grpc_parameter_size(PARAMETERS, &r->parameters[i]);
    *apart = 0;
    for (size_t i = 0; i < r->output_count; i++) {
        const wk_output *output = &r->outputs[i];
        wk_str type = wk_str_of(wk_type_name(output->type));
        size += wk_proto_bytes_size(OUTPUTS, output_size(output, type, shape_size(output))) +
                wk_proto_bytes_size(RAW_OUTPUT_CONTENTS, output->data.len);
        *apart += output->data.len > SMALL_TENSOR_SIZE ? output->data.len : 0;
    }
    return size;
}

static char *put_head(char *out, const response *r)
{
    out = put_text(out, MODEL_NAME, r->model);
    out = put_text(out, MODEL_VERSION, r->version);
    out = put_text(out, ID, r->id);
    for (size_t i = 0; i < r->parameter_count; i++)
        out = wk_grpc_parameter_put(out, PARAMETERS, &r->parameters[i]);
    if (r->final)
        out = wk_grpc_parameter_put(out, PARAMETERS, r->final);
    for (size_t i = 0; i < r->output_count; i++)
        out = put_output(out, &r->outputs[i]);
    return out;
}

static wk_error *write_response(const response *r, wk_arena *arena, wk_grpc_pieces *out)
{
    size_t apart;
    size_t inner = measure(r, &apart);
    size_t size = inner;
    if (r->form == WK_GRPC_STREAM)
        size = text_size(STREAM_ERROR_MESSAGE, r->error) +
               wk_proto_bytes_size(STREAM_INFER_RESPONSE, inner);
    if (size > WK_GRPC_MAX_MESSAGE_SIZE)
        return wk_errorf(WK_INVALID_ARG,
                         "Response has byte size %zu which exceeds gRPC's byte size limit %zu.",
                         size, WK_GRPC_MAX_MESSAGE_SIZE);

    size_t most_pieces = apart ? 2 * r->output_count + 1 : 1;
    wk_str *pieces = wk_arena_alloc(arena, most_pieces * sizeof *pieces + size - apart);
    if (!pieces)
        return wk_error_no_memory();
    char *start = (char *)(pieces + most_pieces);
    char *end = start;
    if (r->form == WK_GRPC_STREAM) {
        end = put_text(end, STREAM_ERROR_MESSAGE, r->error);
        end = wk_proto_put_length(end, STREAM_INFER_RESPONSE, inner);
    }
    end = put_head(end, r);

    size_t count = 0;
    for (size_t i = 0; i < r->output_count; i++) {
        wk_str data = r->outputs[i].data;
        if (data.len <= SMALL_TENSOR_SIZE) {
            end = wk_proto_put_bytes(end, RAW_OUTPUT_CONTENTS, data);
            continue;
        }
        end = wk_proto_put_length(end, RAW_OUTPUT_CONTENTS, data.len);
        pieces[count++] = (wk_str){start, (size_t)(end - start)};
        pieces[count++] = data;
        start = end;
    }
    pieces[count++] = (wk_str){start, (size_t)(end - start)};
    *out = (wk_grpc_pieces){pieces, count, size};
    return NULL;
}

static wk_parameter final_flag(bool final)
{
    return (wk_parameter){
        .name = WK_STR("triton_final_response"), .type = WK_PARAMETER_BOOL, .as_bool = final};
}

wk_error *wk_grpc_response_write(wk_result *result, wk_grpc_form form, wk_grpc_pieces *out)
{
    for (size_t i = 0; i < result->parameter_count; i++) {
        wk_parameter *parameter = &result->parameters[i];
        WK_TRY(mend(&result->arena, &parameter->name));
        if (parameter->type == WK_PARAMETER_STRING)
            WK_TRY(mend(&result->arena, &parameter->as_string));
    }
    char version[WK_DECIMAL_MAX];
    char *version_end = wk_print_i64(version, result->model_version);
    wk_parameter final = final_flag(result->final);
    response r = {.form = form,
                  .model = result->model_name,
                  .version = {version, (size_t)(version_end - version)},
                  .id = result->id,
                  .final = form == WK_GRPC_STREAM ? &final : NULL,
                  .parameters = result->parameters,
                  .parameter_count = result->parameter_count,
                  .outputs = result->outputs,
                  .output_count = result->output_count};
    return write_response(&r, &result->arena, out);
}

wk_error *wk_grpc_notice_write(const wk_grpc_notice *notice, wk_arena *arena, wk_grpc_pieces *out)
{
    wk_parameter final = final_flag(notice->final);
    response r = {.form = WK_GRPC_STREAM,
                  .model = notice->model,
                  .version = notice->version,
                  .id = notice->id,
                  .final = notice->model.len ? &final : NULL};
    /* To a client, an empty message means success. */
    if (notice->error) {
        const char *message = notice->error->message;
        r.error = wk_str_of(*message ? message : wk_code_name(notice->error->code));
    }
    WK_TRY(mend(arena, &r.error));
    WK_TRY(mend(arena, &r.id));
    return write_response(&r, arena, out);
}
