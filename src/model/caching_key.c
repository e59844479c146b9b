/* caching_key.c: see wk_caching_loads and wk_caching_key in caching.h. */
#include "model/caching.h"

#include "model/model.h"

/* Loaded ensembles have no cycle, but a walk while they are reloaded could meet one. */
#define MAX_NESTING 32

static void add_number(wk_siphash *hash, uint64_t number)
{
    wk_siphash_add(hash, &number, sizeof number);
}

static void add_text(wk_siphash *hash, const char *text)
{
    wk_siphash_add(hash, text, strlen(text) + 1);
}

/* An ensemble's answers change when one of its members does. */
// NOLINTNEXTLINE(misc-no-recursion): bounded by MAX_NESTING
static void add_model(wk_siphash *hash, const wk_model *model, int depth)
{
    add_number(hash, model->serial);
    const Inference__ModelEnsembling *graph =
        model->backend ? NULL : wk_model_config(model)->ensemble_scheduling;
    for (size_t i = 0; graph && depth < MAX_NESTING && i < graph->n_step; i++) {
        wk_model *member = wk_model_find_member(model, graph->step[i]);
        if (member)
            add_model(hash, member, depth + 1);
        else
            add_number(hash, 0);
        wk_model_unref(member);
    }
}

wk_digest wk_caching_loads(const wk_model *model, wk_digest secret)
{
    wk_siphash hash;
    wk_siphash_init(&hash, secret);
    add_model(&hash, model, 0);
    return wk_siphash_finish(&hash);
}

/* A sum is the same in any order, and as hard to steer as its secret terms. */
static void add_to_set(wk_digest *set, wk_siphash *member)
{
    wk_digest digest = wk_siphash_finish(member);
    set->words[0] += digest.words[0];
    set->words[1] += digest.words[1];
}

static wk_digest inputs_digest(const wk_request *request, wk_digest secret)
{
    wk_digest set = {0};
    for (uint32_t i = 0; i < request->input_count; i++) {
        const wk_input *input = request->inputs[i];
        wk_siphash hash;
        wk_siphash_init(&hash, secret);
        add_number(&hash, (uint64_t)(input->port - request->model->inputs.items));
        add_number(&hash, input->rank);
        wk_siphash_add(&hash, input->dims, input->rank * sizeof *input->dims);
        for (uint32_t piece = 0; piece < input->buffer_count; piece++)
            wk_siphash_add(&hash, input->buffers[piece].data, input->buffers[piece].memory.size);
        add_to_set(&set, &hash);
    }
    return set;
}

static wk_digest parameters_digest(const wk_parameters *parameters, wk_digest secret)
{
    wk_digest set = {0};
    for (uint32_t i = 0; i < parameters->count; i++) {
        const wk_parameter *parameter = &parameters->items[i];
        wk_siphash hash;
        wk_siphash_init(&hash, secret);
        add_number(&hash, parameter->type);
        add_text(&hash, parameter->name);
        wk_siphash_add(&hash, parameter->value,
                       wk_parameter_size(parameter->type, parameter->value));
        add_to_set(&set, &hash);
    }
    return set;
}

wk_digest wk_caching_key(const wk_request *request, wk_digest loads, wk_digest secret)
{
    const wk_model *model = request->model;
    wk_digest sets[] = {loads, inputs_digest(request, secret),
                        parameters_digest(&request->parameters, secret)};
    wk_siphash hash;
    wk_siphash_init(&hash, secret);
    wk_siphash_add(&hash, sets, sizeof sets);
    uint32_t count = request->output_count ? request->output_count : model->outputs.count;
    add_number(&hash, count);
    for (uint32_t i = 0; i < count; i++)
        add_text(&hash, (request->output_count ? request->output_names : model->output_names)[i]);
    return wk_siphash_finish(&hash);
}
