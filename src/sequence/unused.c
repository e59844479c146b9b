/* unused.c: see unused.h. Triton ignores each of them in silence. */
#include "sequence/unused.h"

#include "model/model.h"
#include "telemetry/log.h"

static void report(const wk_model *model, bool is_unused, const char *setting, const char *reason)
{
    if (is_unused)
        WK_LOG_WARNING("model '%s': %s has no effect: %s", model->info.name, setting, reason);
}

static void report_strategy(const wk_model *model, const Inference__ModelSequenceBatching *config)
{
    if (config->strategy_choice_case ==
        INFERENCE__MODEL_SEQUENCE_BATCHING__STRATEGY_CHOICE_DIRECT) {
        bool has_delay = config->direct->max_queue_delay_microseconds > 0;
        bool has_minimum = config->direct->minimum_slot_utilization > 0;
        report(model, has_delay && !has_minimum, "direct.max_queue_delay_microseconds",
               "it needs minimum_slot_utilization");
        report(model, has_minimum && !has_delay, "direct.minimum_slot_utilization",
               "it needs max_queue_delay_microseconds");
    } else if (config->strategy_choice_case ==
               INFERENCE__MODEL_SEQUENCE_BATCHING__STRATEGY_CHOICE_OLDEST) {
        report(model, config->oldest->max_candidate_sequences < 0, "oldest.max_candidate_sequences",
               "it is negative, so max_batch_size stands in for it");
    }
}

static void report_hidden_input(const wk_model *model, const char *name)
{
    const Inference__ModelConfig *config = wk_model_config(model);
    for (size_t i = 0; i < config->n_input; i++)
        if (strcmp(config->input[i]->name, name) == 0)
            WK_LOG_WARNING("model '%s': what callers send as input '%s' has no effect: "
                           "sequence_batching supplies it. Take it out of the inputs",
                           model->info.name, name);
}

void wk_sequence_report_unused(const wk_model *model)
{
    const Inference__ModelSequenceBatching *config = wk_model_config(model)->sequence_batching;
    report_strategy(model, config);
    for (size_t i = 0; i < config->n_control_input; i++) {
        const Inference__ModelSequenceBatching__ControlInput *input = config->control_input[i];
        if (input->n_control)
            report_hidden_input(model, input->name);
        else
            WK_LOG_WARNING("model '%s': control_input '%s' has no effect: it has no control",
                           model->info.name, input->name);
    }
    for (size_t i = 0; i < config->n_state; i++)
        report_hidden_input(model, config->state[i]->input_name);
}
