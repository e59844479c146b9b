/* perf_fit.c: the settings of perf_client that depend on the model, and flags that do nothing. */
#include "base/cpu.h"
#include "cli/perf_flags.h"
#include "cli/terminal.h"

#include <math.h>

#define SYNC_REQUESTS 4

static void note_if(const wk_command_line *line, wk_perf_flag id, bool idle, const char *when)
{
    const wk_flag *flag = &wk_perf_flags[id];
    if (!idle || !wk_perf_given(line, id))
        return;
    if (flag->letter)
        wk_terminal_note("-%c or --%s has no effect %s", flag->letter, flag->name, when);
    else
        wk_terminal_note("--%s has no effect %s", flag->name, when);
}

static void note_idle_flags(const wk_perf_options *options, const wk_perf_model *model)
{
    const wk_command_line *line = &options->line;
    const wk_perf_settings *settings = &options->settings;
    bool paced = settings->mode != WK_PERF_CONCURRENCY;
    bool has_strings = false;
    for (size_t i = 0; i < model->config->n_input; i++)
        has_strings |= model->config->input[i]->data_type == INFERENCE__DATA_TYPE__TYPE_STRING;
    bool makes_strings = has_strings && !settings->data_path_count;

    const char *fixed = "on the load here: the concurrency or the sequences fix what is in flight";
    note_if(line, ASYNC, !paced || model->has_sequences, fixed);
    note_if(line, SYNC, !paced || model->has_sequences, fixed);
    note_if(line, MAX_IN_FLIGHT, !paced || model->has_sequences, fixed);
    note_if(line, DISTRIBUTION, settings->mode != WK_PERF_RATE, "without --request-rate-range");
    note_if(line, BINARY_SEARCH, settings->mode == WK_PERF_INTERVALS, "with --request-intervals");
    note_if(line, SEQUENCE_LENGTH, !model->has_sequences, "on a model without sequences");
    note_if(line, SEQUENCES, !model->has_sequences, "on a model without sequences");
    note_if(line, SEQUENCES, model->has_sequences && !paced,
            "at a concurrency, which is that number");
    note_if(line, STRING_DATA, !makes_strings, "when no strings are made up");
    note_if(line, STRING_LENGTH, !makes_strings || settings->string_data, "without random strings");
    note_if(line, OLD_END, !wk_perf_given(line, OLD_SWEEP), "without -d");
    note_if(line, NO_HTML, !options->csv_path, "without -f");
}

wk_error *wk_perf_options_fit(wk_perf_options *options, const wk_perf_model *model)
{
    wk_perf_settings *settings = &options->settings;
    const wk_command_line *line = &options->line;
    int32_t most = model->config->max_batch_size;
    if (settings->batch_size > 1 && model->has_sequences)
        return wk_errorf(WK_INVALID_ARG,
                         "a sequence's requests have one item each, so -b must be 1");
    if (settings->batch_size > (uint32_t)WK_MAX(most, 1))
        return wk_errorf(WK_INVALID_ARG, "-b %u is too large: the model's max_batch_size is %d",
                         (unsigned)settings->batch_size, (int)most);

    bool paced = settings->mode != WK_PERF_CONCURRENCY;
    bool sync = wk_perf_given(line, SYNC);
    uint32_t asked = (uint32_t)line->values[MAX_THREADS].number;
    settings->async = !sync && (wk_perf_given(line, ASYNC) || wk_perf_given(line, STREAMING) ||
                                paced || model->has_sequences);
    settings->max_in_flight = (uint32_t)line->values[MAX_IN_FLIGHT].number;
    if (sync)
        settings->max_in_flight = WK_MIN(settings->max_in_flight, asked ? asked : SYNC_REQUESTS);

    /* At a rate, a thread without a lane would drop its share of the schedule. */
    uint32_t lanes = model->has_sequences ? settings->sequence_count : settings->max_in_flight;
    if (!paced)
        lanes = settings->end > 0 ? (uint32_t)fmax(settings->start, settings->end) : UINT32_MAX;
    unsigned cpus = wk_cpu_budget();
    unsigned threads = asked ? WK_MIN(asked, cpus) : WK_MIN(WK_MAX(cpus / 4, 1U), 4U);
    settings->lanes = lanes;
    settings->threads = WK_MIN(threads, lanes);
    note_idle_flags(options, model);
    return NULL;
}

void wk_perf_options_review(const wk_perf_options *options, const wk_perf_data *data,
                            const wk_perf_requests *requests)
{
    note_if(&options->line, OUTPUT_ROOM, !requests->uses_output_room,
            "unless an output of no fixed size is in shared memory");
    if (data->has_expected_outputs)
        wk_terminal_note("'validation_data' has no effect: outputs are not compared");
}
