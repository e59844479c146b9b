/* numbers.c: arithmetic on columns. A step whose type is FP32 rounds after each operation, as NumPy
 * does on such a column. */
#include "base/element.h"
#include "nvtabular/step.h"

/* From integers of the step's type. With x, to the nearest FP32. */
static void to_real(const wk_nvt_step *step, const wk_nvt_column *in, wk_nvt_number *out)
{
    for (size_t i = 0; i < in->count; i++) {
        int64_t value = in->ints[i];
        if (step->type == WK_TYPE_UINT64)
            out[i].real = step->x.whole ? (float)(uint64_t)value : (double)(uint64_t)value;
        else
            out[i].real = step->x.whole ? (float)value : (double)value;
    }
}

static void to_single(const wk_nvt_step *step, const wk_nvt_column *in, wk_nvt_number *out)
{
    (void)step;
    for (size_t i = 0; i < in->count; i++)
        out[i].real = (float)in->reals[i];
}

/* What does not fit becomes the least integer, as in NumPy on x86. */
static void to_whole(const wk_nvt_step *step, const wk_nvt_column *in, wk_nvt_number *out)
{
    for (size_t i = 0; i < in->count; i++) {
        double value = in->reals[i];
        if (step->type == WK_TYPE_BOOL)
            out[i].whole = value != 0;
        else
            out[i].whole = fabs(value) < 0x1p63 ? (int64_t)value : INT64_MIN;
    }
}

/* Equal numbers get equal bits. */
static void to_bits(const wk_nvt_step *step, const wk_nvt_column *in, wk_nvt_number *out)
{
    (void)step;
    for (size_t i = 0; i < in->count; i++)
        out[i].real = in->reals[i] == 0 ? 0 : in->reals[i];
}

/* Keeps what an integer of the step's type can hold. */
static void wrap(const wk_nvt_step *step, const wk_nvt_column *in, wk_nvt_number *out)
{
    for (size_t i = 0; i < in->count; i++) {
        int64_t value = in->ints[i];
        unsigned lost = (64 - 8 * wk_type_size(step->type)) % 64;
        uint64_t high = (uint64_t)value << lost;
        out[i].whole =
            wk_type_is_signed(step->type) ? (int64_t)high >> lost : (int64_t)(high >> lost);
    }
}

static void shift(const wk_nvt_step *step, const wk_nvt_column *in, wk_nvt_number *out)
{
    for (size_t i = 0; i < in->count; i++)
        out[i].whole = (int64_t)((uint64_t)in->ints[i] + (uint64_t)step->x.whole);
}

static void clip_whole(const wk_nvt_step *step, const wk_nvt_column *in, wk_nvt_number *out)
{
    for (size_t i = 0; i < in->count; i++) {
        int64_t raised = WK_MAX(in->ints[i], step->x.whole);
        out[i].whole = WK_MIN(raised, step->y.whole);
    }
}

/* NaN stays. */
static void clip_real(const wk_nvt_step *step, const wk_nvt_column *in, wk_nvt_number *out)
{
    for (size_t i = 0; i < in->count; i++) {
        double raised = in->reals[i] < step->x.real ? step->x.real : in->reals[i];
        out[i].real = raised > step->y.real ? step->y.real : raised;
    }
}

static void log_of_next(const wk_nvt_step *step, const wk_nvt_column *in, wk_nvt_number *out)
{
    (void)step;
    for (size_t i = 0; i < in->count; i++)
        out[i].real = logf((float)in->reals[i] + 1);
}

/* (value - x) / y */
static void scale(const wk_nvt_step *step, const wk_nvt_column *in, wk_nvt_number *out)
{
    if (step->type == WK_TYPE_FP32)
        for (size_t i = 0; i < in->count; i++)
            out[i].real = ((float)in->reals[i] - (float)step->x.real) / (float)step->y.real;
    else
        for (size_t i = 0; i < in->count; i++)
            out[i].real = (in->reals[i] - step->x.real) / step->y.real;
}

/* value / (2 * value), which is a half for all but zero and the largest. */
static void by_double(const wk_nvt_step *step, const wk_nvt_column *in, wk_nvt_number *out)
{
    for (size_t i = 0; i < in->count; i++) {
        double value = in->reals[i];
        out[i].real = value / (step->type == WK_TYPE_FP32 ? 2 * (float)value : 2 * value);
    }
}

/* Among integers, which are then positions, a null is one below zero. */
static void is_null(const wk_nvt_step *step, const wk_nvt_column *in, wk_nvt_number *out)
{
    (void)step;
    for (size_t i = 0; i < in->count; i++) {
        if (in->kind == WK_NVT_TEXT)
            out[i].whole = !in->texts[i].ptr;
        else
            out[i].whole = in->kind == WK_NVT_REAL ? isnan(in->reals[i]) != 0 : in->ints[i] < 0;
    }
}

const wk_nvt_operation wk_nvt_number_operations[] = {
    {.name = "to_real", .takes = "i", .gives = 'r', .mapping = to_real},
    {.name = "to_single", .takes = "r", .gives = 'r', .mapping = to_single},
    {.name = "to_whole", .takes = "r", .gives = 'i', .mapping = to_whole},
    {.name = "to_bits", .takes = "r", .gives = 'i', .mapping = to_bits},
    {.name = "wrap", .takes = "i", .gives = 'i', .mapping = wrap},
    {.name = "shift", .takes = "i", .gives = 'i', .mapping = shift},
    {.name = "clip_whole", .takes = "i", .gives = 'i', .mapping = clip_whole},
    {.name = "clip_real", .takes = "r", .gives = 'r', .mapping = clip_real},
    {.name = "log_of_next", .takes = "r", .gives = 'r', .mapping = log_of_next},
    {.name = "scale", .takes = "r", .gives = 'r', .mapping = scale},
    {.name = "by_double", .takes = "r", .gives = 'r', .mapping = by_double},
    {.name = "is_null", .takes = ".", .gives = 'i', .mapping = is_null},
    {0},
};
