/* due.c: see due.h. */
#include "model/due.h"

#include "base/clock.h"
#include "config/number.h"
#include "model/model.h"
#include "model/request.h"
#include "telemetry/log.h"

#include <stdio.h>

#define LEAST_GOAL_MS 0.01
#define LONGEST_GOAL_MS 86400000

wk_error *wk_model_read_goal(wk_model *model)
{
    const char *text = wk_model_parameter(model, WK_GOAL_PARAMETER);
    if (!text)
        return NULL;
    double goal_ms = 0;
    if (!wk_number_read_real(text, &goal_ms) ||
        !(goal_ms >= LEAST_GOAL_MS && goal_ms <= LONGEST_GOAL_MS))
        return wk_errorf(WK_INVALID_ARG,
                         "parameter %s: expected milliseconds from 0.01 to %d, got '%s'",
                         WK_GOAL_PARAMETER, LONGEST_GOAL_MS, text);
    const Inference__ModelConfig *config = wk_model_config(model);
    const char *reason = NULL;
    if (config->scheduling_choice_case ==
        INFERENCE__MODEL_CONFIG__SCHEDULING_CHOICE_SEQUENCE_BATCHING)
        reason = "a sequence must not lose a request";
    else if (config->model_transaction_policy && config->model_transaction_policy->decoupled)
        reason = "a decoupled model has no one time at which it answers";
    if (reason)
        WK_LOG_WARNING("model '%s': the parameter %s has no effect: %s", model->info.name,
                       WK_GOAL_PARAMETER, reason);
    else
        model->goal_ns = (uint64_t)(goal_ms * (double)WK_MS);
    return NULL;
}

static void tighten(wk_due *due, uint64_t start_ns, uint64_t span_ns, bool is_goal)
{
    uint64_t at_ns = wk_time_after(start_ns, span_ns, 1);
    if (span_ns && at_ns != WK_NEVER && (!due->at_ns || at_ns < due->at_ns))
        *due = (wk_due){.at_ns = at_ns, .span_ns = span_ns, .is_goal = is_goal};
}

void wk_request_set_due(wk_request *request)
{
    const wk_model *model = request->model;
    wk_due *due = &request->submission.due;
    bool is_in_sequence = model->info.may_have_sequences &&
                          (request->correlation_id || request->has_text_correlation);
    if (model->info.decoupled || is_in_sequence) {
        *due = (wk_due){0};
        return;
    }
    uint64_t start_ns = request->factory->submitted_ns;
    tighten(due, start_ns, wk_time_after(0, request->deadline_us, WK_US), false);
    tighten(due, start_ns, model->goal_ns, true);
}

typedef struct {
    char text[32];
} milliseconds;

/* Without floats, whose text depends on the locale. */
static milliseconds in_ms(uint64_t duration_ns)
{
    milliseconds out;
    unsigned long long hundredths = (duration_ns + 5 * WK_US) / (10 * WK_US);
    (void)snprintf(out.text, sizeof out.text, "%llu.%02llu ms", hundredths / 100, hundredths % 100);
    return out;
}

wk_error *wk_request_late_error(const wk_request *request, uint64_t finish_ns)
{
    const wk_due *due = &request->submission.due;
    const char *name = request->model->info.name;
    wk_error *err =
        due->is_goal
            ? wk_errorf(WK_UNAVAILABLE,
                        "Model '%s' is overloaded: it would not answer safely within the %s of "
                        "the " WK_GOAL_PARAMETER " parameter",
                        name, in_ms(due->span_ns).text)
            : wk_errorf(WK_UNAVAILABLE,
                        WHELK_DEADLINE_MESSAGE
                        ": model '%s' is too busy to answer within the request's %s",
                        name, in_ms(due->span_ns).text);
    if (!finish_ns)
        return wk_error_append(err, ". Try again later");
    return wk_error_append(err, "; it would take about %s. Try again later",
                           in_ms(finish_ns - (due->at_ns - due->span_ns)).text);
}
