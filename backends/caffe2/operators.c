/* operators.c: one row for each type of operator. */
#include "caffe2/operators.h"

#define MAX_TYPES_NAMED 100

#define FLOATS (1U << WK_TYPE_FP32)
#define NUMBERS (FLOATS | 1U << WK_TYPE_FP64 | 1U << WK_TYPE_INT32 | 1U << WK_TYPE_INT64)
#define ANY UINT32_MAX

typedef struct {
    const char *type;
    wk_c2_translator *translate;
    uint32_t min_inputs;
    uint32_t max_inputs;
    uint32_t takes; /* a bit for each wk_type */
    wk_type makes;  /* for a fill */
} row;

static const row rows[] = {
    {"Add", wk_c2_add, 2, 2, NUMBERS, 0},
    {"AveragePool", wk_c2_average_pool, 1, 1, FLOATS, 0},
    {"ChannelShuffle", wk_c2_channel_shuffle, 1, 1, FLOATS, 0},
    {"Clip", wk_c2_clip, 1, 1, FLOATS, 0},
    {"Concat", wk_c2_concat, 1, ANY, ANY, 0},
    {"ConstantFill", wk_c2_constant_fill, 0, 1, ANY, WK_TYPE_FP32},
    {"Conv", wk_c2_conv, 2, 3, FLOATS, 0},
    {"Dropout", wk_c2_dropout, 1, 1, FLOATS, 0},
    {"FC", wk_c2_fc, 3, 3, FLOATS, 0},
    {"Flatten", wk_c2_flatten, 1, 1, ANY, 0},
    {"GivenTensorBoolFill", wk_c2_given_fill, 0, 0, 0, WK_TYPE_BOOL},
    {"GivenTensorByteStringToUInt8Fill", wk_c2_byte_fill, 0, 0, 0, WK_TYPE_UINT8},
    {"GivenTensorDoubleFill", wk_c2_given_fill, 0, 0, 0, WK_TYPE_FP64},
    {"GivenTensorFill", wk_c2_given_fill, 0, 0, 0, WK_TYPE_FP32},
    {"GivenTensorInt64Fill", wk_c2_given_fill, 0, 0, 0, WK_TYPE_INT64},
    {"GivenTensorIntFill", wk_c2_given_fill, 0, 0, 0, WK_TYPE_INT32},
    {"GivenTensorStringFill", wk_c2_given_fill, 0, 0, 0, WK_TYPE_BYTES},
    {"LRN", wk_c2_lrn, 1, 1, FLOATS, 0},
    {"MaxPool", wk_c2_max_pool, 1, 1, FLOATS, 0},
    {"Mul", wk_c2_mul, 2, 2, NUMBERS, 0},
    {"Relu", wk_c2_relu, 1, 1, FLOATS, 0},
    {"Softmax", wk_c2_softmax, 1, 1, FLOATS, 0},
    {"SpatialBN", wk_c2_spatial_bn, 5, 5, FLOATS, 0},
    {"Sum", wk_c2_sum, 1, ANY, NUMBERS, 0},
};

static const row *row_of(const wk_c2_operator *op)
{
    for (size_t i = 0; i < WK_COUNT_OF(rows); i++)
        if (wk_str_eq(op->type, wk_str_of(rows[i].type)))
            return &rows[i];
    return NULL;
}

typedef struct {
    wk_str type;
    const char *file;
    uint32_t number;
    uint32_t repeats;
} stranger;

static wk_error *name_strangers(const stranger *found, size_t count)
{
    wk_buf text = {0};
    for (size_t i = 0; i < count; i++) {
        wk_buf_addf(&text, "%s%.*s (operator %u of '%s'", i ? ", " : "", WK_STR_ARG(found[i].type),
                    found[i].number, found[i].file);
        if (found[i].repeats)
            wk_buf_addf(&text, ", and %u more", found[i].repeats);
        wk_buf_add_char(&text, ')');
    }
    wk_buf_add_text(&text, count == MAX_TYPES_NAMED ? ", and perhaps others" : "");
    for (size_t i = 0; i < WK_COUNT_OF(rows); i++)
        wk_buf_addf(&text, "%s%s", i ? ", " : "; the supported ones are ", rows[i].type);
    wk_error *err =
        text.failed ? wk_error_no_memory()
                    : wk_errorf(WK_UNSUPPORTED, "unsupported operators: %s", wk_buf_text(&text));
    wk_buf_fini(&text);
    return err;
}

wk_error *wk_c2_check_types(const wk_c2_net *nets, size_t count)
{
    stranger found[MAX_TYPES_NAMED];
    size_t found_count = 0;
    for (const wk_c2_net *net = nets; net < nets + count; net++) {
        for (uint32_t i = 0; i < net->operator_count; i++) {
            const wk_c2_operator *op = &net->operators[i];
            if (row_of(op))
                continue;
            size_t at = 0;
            while (at < found_count && !wk_str_eq(found[at].type, op->type))
                at++;
            if (at < found_count)
                found[at].repeats++;
            else if (at < MAX_TYPES_NAMED)
                found[found_count++] = (stranger){op->type, net->file, i + 1, 0};
        }
    }
    return found_count ? name_strangers(found, found_count) : NULL;
}

bool wk_c2_only_fills(const wk_c2_net *net)
{
    for (uint32_t i = 0; i < net->operator_count; i++) {
        const row *known = row_of(&net->operators[i]);
        if (!known || !known->makes)
            return false;
    }
    return net->operator_count > 0;
}

static wk_error *check_inputs(const wk_c2_step *step, const row *known)
{
    if (step->input_count < known->min_inputs || step->input_count > known->max_inputs)
        return wk_errorf(WK_INVALID_ARG, "it has %zu inputs, and takes at %s %u", step->input_count,
                         step->input_count < known->min_inputs ? "least" : "most",
                         step->input_count < known->min_inputs ? known->min_inputs
                                                               : known->max_inputs);
    const wk_str *names = step->op->inputs.names;
    for (size_t i = 0; i < step->input_count; i++) {
        wk_type type = step->inputs[i].type;
        if (!(known->takes >> type & 1))
            return wk_errorf(WK_UNSUPPORTED, "'%.*s' is %s, and it takes only %s",
                             WK_STR_ARG(names[i]), wk_type_name(type),
                             known->takes == FLOATS ? "FP32" : "FP32, FP64, INT32 and INT64");
        for (size_t j = 0; known->takes == FLOATS && j < step->inputs[i].rank; j++)
            if (step->inputs[i].dims[j] == 0)
                return wk_errorf(WK_INVALID_ARG, "'%.*s' has the shape %s, and so no values",
                                 WK_STR_ARG(names[i]), WK_C2_SHAPE(&step->inputs[i]));
        if (type != step->inputs[0].type)
            return wk_errorf(WK_INVALID_ARG, "'%.*s' is %s, and '%.*s' is %s", WK_STR_ARG(names[0]),
                             wk_type_name(step->inputs[0].type), WK_STR_ARG(names[i]),
                             wk_type_name(type));
    }
    return NULL;
}

wk_error *wk_c2_translate_step(wk_c2_step *step)
{
    const row *known = row_of(step->op);
    WK_TRY(check_inputs(step, known));
    step->output = step->input_count ? step->inputs[0] : (wk_c2_tensor){.type = known->makes};
    WK_TRY(wk_c2_step_finish(step, known->translate(step)));
    return wk_c2_check_size(&step->output);
}
