/* rules_ensemble.c: the rules on an ensemble that need none of its models: every tensor has one
 * writer, is reachable from the inputs, and is used. */
#include "base/problems.h"
#include "config/internal.h"
#include "config/name_set.h"

typedef Inference__ModelEnsembling__Step ensemble_step;

typedef struct reading {
    size_t step;
    struct reading *next;
} reading;

typedef struct {
    const void *mention; /* the first map entry that names it */
    const ensemble_step *writer;
    reading *readers;
    bool ready; /* reachable from the ensemble's inputs */
    bool is_output;
    bool traced;
} tensor;

typedef struct {
    const wk_config *config;
    const Inference__ModelEnsembling *plan;
    wk_name_set names;
    tensor *tensors;  /* by the number of its name */
    size_t *missing;  /* for each step, how many of its inputs are not ready */
    tensor **pending; /* ready, but its readers do not know yet */
    size_t pending_count;
} graph;

static tensor *find_tensor(const graph *g, const char *name)
{
    size_t index = wk_name_set_find(&g->names, name);
    return index == WK_NAME_ABSENT ? NULL : &g->tensors[index];
}

static const char *name_of(const graph *g, const tensor *t)
{
    return g->names.names[t - g->tensors];
}

static tensor *mention_tensor(graph *g, const char *name, const void *entry)
{
    bool is_new = wk_name_set_add(&g->names, name);
    tensor *t = &g->tensors[wk_name_set_find(&g->names, name)];
    if (is_new)
        t->mention = entry;
    return t;
}

static wk_error *add_step(graph *g, size_t index, wk_arena *scratch)
{
    const ensemble_step *step = g->plan->step[index];
    const char *model = g->config->model->name;
    const char *lacking = !*step->model_name    ? "model_name"
                          : !step->n_input_map  ? "input_map"
                          : !step->n_output_map ? "output_map"
                                                : NULL;
    if (lacking)
        return wk_config_fault(g->config, step, lacking,
                               "must specify '%s' in step %zu of ensemble '%s'", lacking, index,
                               model);

    for (size_t i = 0; i < step->n_output_map; i++) {
        tensor *output = mention_tensor(g, step->output_map[i]->value, step->output_map[i]);
        if (output->writer)
            return wk_config_fault(g->config, step->output_map[i], "value",
                                   "ensemble tensor '%s' can appear in an output map only once for "
                                   "ensemble '%s' step %zu",
                                   name_of(g, output), model, index);
        output->writer = step;
    }
    reading *readings = wk_arena_array(scratch, step->n_input_map, sizeof *readings);
    if (!readings)
        return wk_error_no_memory();
    for (size_t i = 0; i < step->n_input_map; i++) {
        tensor *input = mention_tensor(g, step->input_map[i]->value, step->input_map[i]);
        readings[i] = (reading){.step = index, .next = input->readers};
        input->readers = &readings[i];
    }
    g->missing[index] = step->n_input_map;
    return NULL;
}

static wk_error *build(graph *g, wk_arena *scratch)
{
    size_t mentions = 0;
    for (size_t i = 0; i < g->plan->n_step; i++)
        mentions += g->plan->step[i]->n_input_map + g->plan->step[i]->n_output_map;
    g->tensors = wk_arena_array(scratch, mentions, sizeof *g->tensors);
    g->pending = wk_arena_array(scratch, mentions, sizeof *g->pending);
    g->missing = wk_arena_array(scratch, g->plan->n_step, sizeof *g->missing);
    if (!g->tensors || !g->pending || !g->missing ||
        !wk_name_set_init(&g->names, scratch, mentions))
        return wk_error_no_memory();
    for (size_t i = 0; i < g->plan->n_step; i++)
        WK_TRY(add_step(g, i, scratch));
    return NULL;
}

static void make_ready(graph *g, tensor *t)
{
    if (!t->ready)
        g->pending[g->pending_count++] = t;
    t->ready = true;
}

static wk_error *take_input(graph *g, const Inference__ModelInput *input)
{
    const char *model = g->config->model->name;
    tensor *t = find_tensor(g, input->name);
    if (!t)
        return wk_config_fault(g->config, input, "name",
                               "ensemble input '%s' for ensemble %s' is not used; make it a value "
                               "in a step's input_map, or leave it out",
                               input->name, model);
    make_ready(g, t);
    if (!t->writer)
        return NULL;
    return wk_config_fault(
        g->config, t->writer, "output_map",
        "ensemble tensor '%s' is an input of ensemble '%s', so the step of model "
        "'%s' cannot write it: give that output another name",
        input->name, model, t->writer->model_name);
}

static wk_error *flow_from_inputs(graph *g)
{
    const Inference__ModelConfig *model = g->config->model;
    for (size_t i = 0; i < model->n_input; i++)
        WK_CHECK(take_input(g, model->input[i]));
    while (g->pending_count) {
        for (const reading *r = g->pending[--g->pending_count]->readers; r; r = r->next) {
            const ensemble_step *step = g->plan->step[r->step];
            if (--g->missing[r->step])
                continue;
            for (size_t i = 0; i < step->n_output_map; i++)
                make_ready(g, find_tensor(g, step->output_map[i]->value));
        }
    }
    return NULL;
}

/* Follows tensors that are not ready upstream, until none is left or a cycle closes. */
static const tensor *first_cause(const graph *g, tensor *from)
{
    for (;;) {
        from->traced = true;
        tensor *upstream = NULL;
        for (size_t i = 0; from->writer && !upstream && i < from->writer->n_input_map; i++) {
            tensor *input = find_tensor(g, from->writer->input_map[i]->value);
            if (input && !input->ready && !input->traced)
                upstream = input;
        }
        if (!upstream)
            return from;
        from = upstream;
    }
}

static wk_error *check_output(const graph *g, const Inference__ModelOutput *output)
{
    const char *model = g->config->model->name;
    tensor *t = find_tensor(g, output->name);
    if (!t)
        return wk_config_fault(g->config, output, "name",
                               "ensemble output '%s' for ensemble %s' is not used; make it a value "
                               "in a step's output_map, or leave it out",
                               output->name, model);
    t->is_output = true;
    if (t->ready)
        return NULL;
    const tensor *cause = first_cause(g, t);
    if (cause == t)
        return wk_config_fault(g->config, output, "name",
                               "output '%s' for ensemble '%s' is not written", output->name, model);
    return wk_config_fault(g->config, cause->mention, "value",
                           "output '%s' for ensemble '%s' is not written: at least one of its "
                           "depending tensors, '%s', is not connected; %s",
                           output->name, model, name_of(g, cause),
                           cause->writer ? "the steps form a cycle"
                                         : "it is no input of the ensemble and no step writes it");
}

#define FOR_MEMBERS "; move it to the configs of its members"

static wk_error *check_fields(const wk_config *config)
{
    const Inference__ModelConfig *model = config->model;
    if (strcmp(model->platform, WK_ENSEMBLE_PLATFORM) != 0)
        return wk_config_fault(config, model, "ensemble_scheduling",
                               "ensemble scheduling cannot be set for model '%s' whose platform is "
                               "not ensemble; set platform: \"ensemble\"%s",
                               model->name, *model->backend ? ", and no backend" : "");
    if (model->n_instance_group)
        return wk_config_fault(
            config, model, "instance_group",
            "instance group should not be specified for ensemble '%s'" FOR_MEMBERS, model->name);
    if (model->optimization)
        return wk_config_fault(config, model, "optimization",
                               "optimization should not be specified for ensemble '%s'" FOR_MEMBERS,
                               model->name);
    if (model->n_model_warmup)
        return wk_config_fault(config, model, "model_warmup",
                               "model_warmup can not be specified for ensemble '%s'" FOR_MEMBERS,
                               model->name);
    if (!model->ensemble_scheduling->n_step)
        return wk_config_fault(config, model, "ensemble_scheduling",
                               "must specify 'step' for ensemble '%s'", model->name);
    return NULL;
}

wk_error *wk_config_check_ensemble(const wk_config *config, wk_arena *scratch)
{
    const Inference__ModelConfig *model = config->model;
    graph g = {.config = config, .plan = model->ensemble_scheduling};
    WK_CHECK(check_fields(config));
    if (!g.plan->n_step)
        return NULL;
    WK_TRY(build(&g, scratch));
    WK_TRY(flow_from_inputs(&g));
    bool is_cut = false; /* then the tensors beyond the cut only seem unused */
    for (size_t i = 0; i < model->n_output; i++) {
        wk_error *err = check_output(&g, model->output[i]);
        is_cut |= err != NULL;
        WK_CHECK(err);
    }
    for (size_t i = 0; i < g.names.count && !is_cut; i++) {
        const tensor *t = &g.tensors[i];
        if (!t->is_output && (!t->ready || !t->readers))
            WK_CHECK(
                wk_config_fault(config, t->mention, "value",
                                "ensemble tensor '%s' is unused in ensemble '%s'; list it under "
                                "'output', have a step read it, or take it out of the map",
                                name_of(&g, t), model->name));
    }
    return NULL;
}
