/* arguments.c: reads an operator's arguments. As in Caffe2, 1 and 1.0 are different things. */
#include "caffe2/step.h"

#include <inttypes.h>

/* These change no result on a CPU. Caffe2's model helpers give `order` and `is_test` to operators
 * of every type; those to which they matter read them. */
static const char *const without_effect[] = {
    "algo",
    "convolution_transform_strategy",
    "cudnn_exhaustive_search",
    "cudnn_state",
    "deterministic",
    "enable_tensor_core",
    "exhaustive_search",
    "float16_compute",
    "force_algo",
    "force_algo_dgrad",
    "force_algo_fwd",
    "force_algo_wgrad",
    "is_test",
    "no_bias",
    "order",
    "shared_buffer",
    "use_cudnn",
    "ws_nbytes_limit",
};

/* Takes err. */
static void refuse(wk_c2_step *step, const char *name, wk_error *err)
{
    if (step->error)
        wk_error_free(err);
    else
        step->error = wk_error_wrap(err, "argument '%s'", name);
}

const wk_c2_argument *wk_c2_find(wk_c2_step *step, const char *name)
{
    const wk_c2_argument *found = NULL;
    for (uint32_t i = 0; i < step->op->argument_count; i++) {
        const wk_c2_argument *argument = &step->op->arguments[i];
        if (!wk_str_eq(argument->name, wk_str_of(name)))
            continue;
        if (found && !wk_str_eq(found->encoded, argument->encoded))
            refuse(step, name, wk_errorf(WK_INVALID_ARG, "it is given twice, with two values"));
        found = argument;
        step->understood |= (uint64_t)1 << i;
    }
    return found;
}

static bool is_within(wk_c2_step *step, const char *name, int64_t value, int64_t min, int64_t max)
{
    if (value >= min && value <= max)
        return true;
    refuse(step, name,
           wk_errorf(WK_INVALID_ARG, "expected %" PRId64 " to %" PRId64 ", got %" PRId64, min, max,
                     value));
    return false;
}

int64_t wk_c2_integer(wk_c2_step *step, const char *name, int64_t fallback, int64_t min,
                      int64_t max)
{
    const wk_c2_argument *argument = wk_c2_find(step, name);
    if (!argument)
        return fallback;
    if (!argument->has_integer)
        refuse(step, name, wk_errorf(WK_INVALID_ARG, "expected an integer"));
    else if (is_within(step, name, argument->integer, min, max))
        return argument->integer;
    return fallback;
}

bool wk_c2_flag(wk_c2_step *step, const char *name)
{
    return wk_c2_integer(step, name, 0, 0, 1);
}

float wk_c2_real(wk_c2_step *step, const char *name, float fallback)
{
    const wk_c2_argument *argument = wk_c2_find(step, name);
    if (argument && !argument->has_real)
        refuse(step, name, wk_errorf(WK_INVALID_ARG, "expected a float"));
    return argument && argument->has_real ? argument->real : fallback;
}

wk_str wk_c2_text(wk_c2_step *step, const char *name, const char *fallback)
{
    const wk_c2_argument *argument = wk_c2_find(step, name);
    if (argument && !argument->has_text)
        refuse(step, name, wk_errorf(WK_INVALID_ARG, "expected a string"));
    return argument && argument->has_text ? argument->text : wk_str_of(fallback);
}

size_t wk_c2_integers(wk_c2_step *step, const char *name, int64_t *out, size_t room, int64_t min,
                      int64_t max)
{
    const wk_c2_argument *argument = wk_c2_find(step, name);
    if (!argument)
        return 0;
    if (argument->has_integer || argument->has_real || argument->has_text || argument->real_count ||
        argument->text_count || argument->integer_count > room) {
        refuse(step, name,
               wk_errorf(WK_INVALID_ARG, "expected a list of at most %zu integers", room));
        return 0;
    }
    wk_c2_copy_integers(argument, out, sizeof *out);
    for (size_t i = 0; i < argument->integer_count; i++)
        if (!is_within(step, name, out[i], min, max))
            return 0;
    return argument->integer_count;
}

size_t wk_c2_axis(wk_c2_step *step, const char *name, int64_t fallback, size_t count)
{
    int64_t axis = wk_c2_integer(step, name, fallback, INT64_MIN, INT64_MAX);
    if (axis >= -(int64_t)count && axis < (int64_t)count)
        return (size_t)(axis < 0 ? axis + (int64_t)count : axis);
    refuse(step, name,
           wk_errorf(WK_INVALID_ARG, "there is no axis %" PRId64 " among %zu", axis, count));
    return 0;
}

bool wk_c2_has_channels_last(wk_c2_step *step)
{
    wk_str order = wk_c2_text(step, "order", "NCHW");
    if (wk_str_eq_nocase(order, WK_STR("NHWC")))
        return true;
    if (!wk_str_eq_nocase(order, WK_STR("NCHW")))
        refuse(step, "order",
               wk_errorf(WK_INVALID_ARG, "expected NCHW or NHWC, got '%.*s'", WK_STR_ARG(order)));
    return false;
}

wk_error *wk_c2_step_finish(wk_c2_step *step, wk_error *err)
{
    for (size_t i = 0; i < WK_COUNT_OF(without_effect); i++)
        wk_c2_find(step, without_effect[i]);
    if (step->error) {
        wk_error_free(err);
        return step->error;
    }
    WK_TRY(err);
    for (uint32_t i = 0; i < step->op->argument_count; i++)
        if (!(step->understood >> i & 1))
            return wk_errorf(WK_UNSUPPORTED,
                             "argument '%.*s' is not supported, and might change the result",
                             WK_STR_ARG(step->op->arguments[i].name));
    return NULL;
}
