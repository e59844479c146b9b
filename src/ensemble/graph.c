/* graph.c: see graph.h. The config has passed every rule, so each name is found. */
#include "ensemble/graph.h"

#include "config/name_set.h"
#include "ensemble/run.h"

typedef struct {
    wk_graph *graph;
    wk_arena *arena;
    wk_name_set names;
} builder;

const char *wk_step_name_space(const wk_model *ensemble,
                               const Inference__ModelEnsembling__Step *step)
{
    return *step->model_namespace ? step->model_namespace : ensemble->name_space;
}

static uint32_t number_tensor(builder *b, const char *name)
{
    if (wk_name_set_add(&b->names, name))
        b->graph->tensors[b->graph->tensor_count++] =
            (wk_graph_tensor){.name = name, .writer = WK_NO_STEP};
    return (uint32_t)wk_name_set_find(&b->names, name);
}

static wk_error *add_input(builder *b, uint32_t index, const char *port, const char *tensor_name)
{
    wk_step *step = &b->graph->steps[index];
    uint32_t number = number_tensor(b, tensor_name);
    wk_graph_tensor *tensor = &b->graph->tensors[number];
    wk_reader *reader = wk_arena_alloc(b->arena, sizeof *reader);
    if (!reader)
        return wk_error_no_memory();
    *reader = (wk_reader){.step = index, .input = step->input_count, .next = tensor->readers};
    tensor->readers = reader;
    tensor->is_output |= index == b->graph->step_count;
    step->inputs[step->input_count++] = (wk_wire){.port = port, .tensor = number};
    return NULL;
}

static wk_error *wire_step(builder *b, uint32_t index,
                           const Inference__ModelEnsembling__Step *config, const wk_model *member)
{
    wk_step *step = &b->graph->steps[index];
    step->inputs = wk_arena_array(b->arena, config->n_input_map, sizeof(wk_wire));
    step->outputs = wk_arena_array(b->arena, config->n_output_map, sizeof(wk_wire));
    if (!step->inputs || !step->outputs)
        return wk_error_no_memory();
    for (uint32_t port = 0; port < member->inputs.count; port++)
        for (size_t i = 0; i < config->n_input_map; i++)
            if (strcmp(config->input_map[i]->key, member->inputs.items[port].name) == 0)
                WK_TRY(add_input(b, index, config->input_map[i]->key, config->input_map[i]->value));
    for (uint32_t port = 0; port < member->outputs.count; port++)
        for (size_t i = 0; i < config->n_output_map; i++) {
            if (strcmp(config->output_map[i]->key, member->outputs.items[port].name) != 0)
                continue;
            uint32_t tensor = number_tensor(b, config->output_map[i]->value);
            b->graph->tensors[tensor].writer = index;
            step->outputs[step->output_count++] =
                (wk_wire){config->output_map[i]->key, tensor, member->outputs.items[port].type};
        }
    return NULL;
}

static void find_twins(wk_step *steps, uint32_t index)
{
    wk_step *step = &steps[index];
    step->member = index;
    for (wk_step *earlier = steps; earlier < step; earlier++) {
        if (strcmp(earlier->model_name, step->model_name) != 0)
            continue;
        earlier->shares_model = step->shares_model = true;
        if (earlier->version == step->version && strcmp(earlier->name_space, step->name_space) == 0)
            step->member = earlier->member;
    }
}

static bool keeps_sequences(const wk_model *member)
{
    if (!member->backend)
        return WK_CONTAINER_OF(member->scheduler, wk_ensemble, scheduler)->graph.keeps_sequences;
    const Inference__ModelConfig *config = wk_model_config(member);
    return config->scheduling_choice_case ==
               INFERENCE__MODEL_CONFIG__SCHEDULING_CHOICE_SEQUENCE_BATCHING &&
           !config->sequence_batching->iterative_sequence;
}

static wk_error *wire_answer(builder *b, const wk_ports *outputs)
{
    wk_step *answer = &b->graph->steps[b->graph->step_count];
    answer->inputs = wk_arena_array(b->arena, outputs->count, sizeof(wk_wire));
    if (!answer->inputs)
        return wk_error_no_memory();
    for (uint32_t i = 0; i < outputs->count; i++)
        WK_TRY(add_input(b, b->graph->step_count, outputs->items[i].name, outputs->items[i].name));
    return NULL;
}

/* With the same value in every flag. */
static wk_error *make_needs(const wk_graph *graph, wk_arena *arena, bool value, wk_needs *out)
{
    uint32_t output_count = graph->steps[graph->step_count].input_count;
    size_t count = (size_t)graph->step_count + graph->tensor_count + output_count;
    bool *flags = wk_arena_alloc(arena, count * sizeof *flags);
    if (!flags)
        return wk_error_no_memory();
    memset(flags, value, count * sizeof *flags);
    *out = (wk_needs){.steps = flags,
                      .tensors = flags + graph->step_count,
                      .outputs = flags + graph->step_count + graph->tensor_count,
                      .output_count = value ? output_count : 0};
    return NULL;
}

wk_error *wk_graph_build(wk_graph *graph, wk_model *ensemble, wk_model *const *members)
{
    const Inference__ModelEnsembling *plan = wk_model_config(ensemble)->ensemble_scheduling;
    builder b = {.graph = graph, .arena = &ensemble->arena};
    size_t tensor_count = ensemble->inputs.count;
    for (size_t i = 0; i < plan->n_step; i++)
        tensor_count += plan->step[i]->n_output_map;
    *graph = (wk_graph){.steps = wk_arena_array(b.arena, plan->n_step + 1, sizeof(wk_step)),
                        .step_count = (uint32_t)plan->n_step,
                        .tensors = wk_arena_array(b.arena, tensor_count, sizeof(wk_graph_tensor))};
    if (!graph->steps || !graph->tensors || !wk_name_set_init(&b.names, b.arena, tensor_count))
        return wk_error_no_memory();

    for (uint32_t i = 0; i < ensemble->inputs.count; i++)
        number_tensor(&b, ensemble->inputs.items[i].name);
    for (uint32_t i = 0; i < graph->step_count; i++) {
        graph->steps[i] = (wk_step){.model_name = plan->step[i]->model_name,
                                    .name_space = wk_step_name_space(ensemble, plan->step[i]),
                                    .version = plan->step[i]->model_version,
                                    .is_decoupled = members[i]->info.decoupled,
                                    .keeps_sequences = keeps_sequences(members[i])};
        graph->keeps_sequences |= graph->steps[i].keeps_sequences;
        find_twins(graph->steps, i);
        WK_TRY(wire_step(&b, i, plan->step[i], members[i]));
    }
    WK_TRY(wire_answer(&b, &ensemble->outputs));
    return make_needs(graph, b.arena, true, &graph->everything);
}

typedef struct {
    const wk_graph *graph;
    wk_needs *needs;
    uint32_t *steps; /* needed, but their inputs are not marked yet */
    uint32_t count;
} search;

static void need_tensor(search *s, uint32_t tensor)
{
    uint32_t writer = s->graph->tensors[tensor].writer;
    s->needs->tensors[tensor] = true;
    if (writer == WK_NO_STEP || s->needs->steps[writer])
        return;
    s->needs->steps[writer] = true;
    s->steps[s->count++] = writer;
}

wk_error *wk_graph_needs(const wk_graph *graph, const wk_request *request, wk_arena *arena,
                         wk_needs *out)
{
    const wk_ports *ports = &request->model->outputs;
    if (request->output_count == 0 || request->output_count == ports->count) {
        *out = graph->everything;
        return NULL;
    }
    WK_TRY(make_needs(graph, arena, false, out));
    search s = {graph, out, wk_arena_alloc(arena, graph->step_count * sizeof(uint32_t)), 0};
    if (!s.steps)
        return wk_error_no_memory();
    out->output_count = request->output_count;
    for (uint32_t i = 0; i < request->output_count; i++) {
        size_t output = (size_t)(wk_ports_find(ports, request->output_names[i], i) - ports->items);
        out->outputs[output] = true;
        need_tensor(&s, graph->steps[graph->step_count].inputs[output].tensor);
    }
    while (s.count) {
        const wk_step *step = &graph->steps[s.steps[--s.count]];
        for (uint32_t i = 0; i < step->input_count; i++)
            need_tensor(&s, step->inputs[i].tensor);
    }
    return NULL;
}
