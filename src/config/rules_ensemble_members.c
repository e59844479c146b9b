/* rules_ensemble_members.c: the rules on an ensemble that need the configs of its members.
 * Where problems are collected, the graph itself may be broken too. Messages begin as Triton's. */
#include "base/problems.h"
#include "base/suggest.h"
#include "base/tensor.h"
#include "config/internal.h"
#include "config/name_set.h"

#define NO_STREAM SIZE_MAX

typedef Inference__ModelEnsembling__Step ensemble_step;

/* What one model says of a tensor. */
typedef struct {
    const Inference__ModelConfig *model; /* NULL if nothing is known */
    const char *port;
    Inference__DataType type;
    const int64_t *dims; /* without the batch */
    size_t rank;
} claim;

typedef struct {
    claim first;
    claim writer;
    bool is_faulty; /* a problem with it has been reported */
    bool is_traced;
    size_t stream; /* the nearest decoupled step upstream */
} tensor;

typedef struct {
    const wk_config *config;
    const Inference__ModelEnsembling *plan;
    const Inference__ModelConfig **members; /* by step; NULL where unknown */
    wk_name_set names;
    tensor *tensors; /* by the number of its name */
    wk_arena scratch;
} fitting;

/* An entry of a step's input_map or output_map. */
typedef struct {
    size_t step;
    const void *entry;
    const char *port;
    const char *tensor;
    bool is_output;
} mapping;

static tensor *tensor_named(fitting *f, const char *name)
{
    wk_name_set_add(&f->names, name);
    return &f->tensors[wk_name_set_find(&f->names, name)];
}

static bool batches(const claim *c)
{
    return c->model->max_batch_size > 0;
}

static bool sizes_agree(const int64_t *a, const int64_t *b, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (a[i] != b[i] && a[i] != -1 && b[i] != -1)
            return false;
    return true;
}

/* A model that does not batch may take a whole batch as its first dimension. */
static bool shapes_agree(const claim *a, const claim *b)
{
    if (a->rank == b->rank)
        return sizes_agree(a->dims, b->dims, a->rank);
    const claim *shorter = a->rank < b->rank ? a : b;
    const claim *longer = a->rank < b->rank ? b : a;
    return batches(shorter) && !batches(longer) && longer->rank == shorter->rank + 1 &&
           sizes_agree(shorter->dims, longer->dims + 1, shorter->rank);
}

static wk_shape_string full_shape(const claim *c)
{
    int64_t dims[sizeof(wk_shape_string)] = {-1}; /* more than the text has room for */
    size_t rank = batches(c);
    for (size_t i = 0; i < c->rank && rank < WK_COUNT_OF(dims); i++)
        dims[rank++] = c->dims[i];
    return wk_shape_text(dims, rank);
}

static const char *type_name(const claim *c)
{
    return protobuf_c_enum_descriptor_get_value(&inference__data_type__descriptor, (int)c->type)
        ->name;
}

static wk_error *compare(const fitting *f, const mapping *m, const claim *known, const claim *c)
{
    bool same_type = known->model && known->type == c->type;
    if (!known->model || (same_type && shapes_agree(known, c)))
        return NULL;
    wk_shape_string shapes[] = {full_shape(known), full_shape(c)};
    return wk_config_fault(
        f->config, m->entry, "value",
        "in ensemble %s, ensemble tensor %s: inconsistent %s: %s is inferred from model %s while "
        "%s is inferred from model %s. Step %zu maps it to %s '%s', which must agree with '%s' of "
        "model %s",
        f->config->model->name, m->tensor, same_type ? "shape" : "data type",
        same_type ? shapes[0].text : type_name(known), known->model->name,
        same_type ? shapes[1].text : type_name(c), c->model->name, m->step,
        m->is_output ? "output" : "input", m->port, known->port, known->model->name);
}

/* Inside the ensemble, its own tensors have the shapes of their `reshape`. */
static claim own_claim(claim c, const Inference__ModelTensorReshape *reshape)
{
    if (reshape) {
        c.dims = reshape->shape;
        c.rank = reshape->n_shape;
    }
    return c;
}

static claim claim_at(const Inference__ModelConfig *model, bool is_output, size_t index)
{
    if (is_output) {
        const Inference__ModelOutput *port = model->output[index];
        return (claim){model, port->name, port->data_type, port->dims, port->n_dims};
    }
    const Inference__ModelInput *port = model->input[index];
    return (claim){model, port->name, port->data_type, port->dims, port->n_dims};
}

static wk_error *claim_own_tensors(fitting *f)
{
    const Inference__ModelConfig *model = f->config->model;
    for (size_t i = 0; i < model->n_input; i++) {
        claim c = own_claim(claim_at(model, false, i), model->input[i]->reshape);
        *tensor_named(f, c.port) =
            (tensor){.first = c, .writer = c, .is_traced = true, .stream = NO_STREAM};
    }
    for (size_t i = 0; i < model->n_output; i++) {
        claim c = own_claim(claim_at(model, true, i), model->output[i]->reshape);
        tensor *t = tensor_named(f, c.port);
        if (!t->first.model)
            t->first = c;
        else if (t->first.type != c.type || !shapes_agree(&t->first, &c))
            return wk_config_fault(f->config, model->output[i], "name",
                                   "in ensemble %s, ensemble tensor %s is both an input and an "
                                   "output, but their data types or shapes differ",
                                   model->name, c.port);
    }
    return NULL;
}

static bool find_port(const fitting *f, const mapping *m, claim *out)
{
    const Inference__ModelConfig *member = f->members[m->step];
    size_t count = m->is_output ? member->n_output : member->n_input;
    for (size_t i = 0; i < count; i++) {
        *out = claim_at(member, m->is_output, i);
        if (strcmp(out->port, m->port) == 0)
            return true;
    }
    return false;
}

static wk_error *no_such_port(const fitting *f, const mapping *m)
{
    const Inference__ModelConfig *member = f->members[m->step];
    size_t count = m->is_output ? member->n_output : member->n_input;
    wk_suggestion suggestion = {.wrong = wk_str_of(m->port)};
    bool is_swapped = false;
    for (size_t i = 0; i < count; i++) {
        const char *port = claim_at(member, m->is_output, i).port;
        wk_suggestion_offer(&suggestion, port);
        is_swapped |= strcmp(port, m->tensor) == 0;
    }
    const char *nearest = is_swapped ? NULL : wk_suggestion_likely(&suggestion);
    return wk_config_fault(
        f->config, m->entry, "key",
        "in ensemble %s, ensemble tensor %s is %s %s in model %s. In the maps of step %zu, each "
        "key is the model's name for a tensor and each value the ensemble's%s%s%s",
        f->config->model->name, m->tensor,
        m->is_output ? "mapped from non-existing output" : "mapping to non-existing input", m->port,
        member->name, m->step, nearest ? "; did you mean '" : "", nearest ? nearest : "",
        nearest ? "'?" : "");
}

static wk_error *check_mapping(fitting *f, const mapping *m, bool is_recheck)
{
    claim c = {0};
    if (!find_port(f, m, &c))
        return is_recheck ? NULL : no_such_port(f, m);
    tensor *t = tensor_named(f, m->tensor);
    if (t->is_faulty)
        return NULL;
    wk_error *err = compare(f, m, &t->first, &c);
    if (!err)
        err = compare(f, m, &t->writer, &c);
    t->is_faulty = err != NULL;
    if (!t->first.model)
        t->first = c;
    if (m->is_output)
        t->writer = c;
    return err;
}

static wk_error *check_inputs(fitting *f, size_t index, bool is_recheck)
{
    const ensemble_step *step = f->plan->step[index];
    for (size_t i = 0; i < step->n_input_map; i++)
        WK_CHECK(check_mapping(f,
                               &(mapping){index, step->input_map[i], step->input_map[i]->key,
                                          step->input_map[i]->value, false},
                               is_recheck));
    return NULL;
}

static bool maps_input(const ensemble_step *step, const char *port)
{
    for (size_t i = 0; i < step->n_input_map; i++)
        if (strcmp(step->input_map[i]->key, port) == 0)
            return true;
    return false;
}

static wk_error *check_step(fitting *f, size_t index)
{
    const Inference__ModelConfig *model = f->config->model;
    const Inference__ModelConfig *member = f->members[index];
    const ensemble_step *step = f->plan->step[index];
    if (member->max_batch_size && member->max_batch_size < model->max_batch_size)
        WK_CHECK(wk_config_fault(
            f->config, step, "model_name",
            "ensemble %s allows maximum batch size %d, but it contains model %s "
            "which only allows maximum batch size to be %d. Lower the "
            "ensemble's max_batch_size, or raise that of step %zu's model",
            model->name, model->max_batch_size, member->name, member->max_batch_size, index));
    WK_TRY(check_inputs(f, index, false));
    for (size_t i = 0; i < member->n_input; i++)
        if (!member->input[i]->optional && !maps_input(step, member->input[i]->name))
            WK_CHECK(wk_config_fault(f->config, step, "input_map",
                                     "in ensemble %s, input %s in model %s is not mapped to any "
                                     "ensemble tensors. Add it to the input_map of step %zu",
                                     model->name, member->input[i]->name, member->name, index));
    for (size_t i = 0; i < step->n_output_map; i++)
        WK_CHECK(check_mapping(f,
                               &(mapping){index, step->output_map[i], step->output_map[i]->key,
                                          step->output_map[i]->value, true},
                               false));
    return NULL;
}

static const char *describe_stream(fitting *f, const char *name)
{
    size_t stream = tensor_named(f, name)->stream;
    const char *text =
        stream == NO_STREAM
            ? wk_arena_textf(&f->scratch, "'%s' comes once for each request", name)
            : wk_arena_textf(&f->scratch, "'%s' comes with each response of step %zu (model %s)",
                             name, stream, f->plan->step[stream]->model_name);
    return text ? text : name;
}

/* No rule could say which of one tensor's values goes with which of the other's. */
static wk_error *check_same_stream(fitting *f, const void *where, const char *reader, const char *a,
                                   const char *b)
{
    const tensor *both[] = {tensor_named(f, a), tensor_named(f, b)};
    if (!both[0]->is_traced || !both[1]->is_traced || both[0]->stream == both[1]->stream)
        return NULL;
    return wk_config_fault(f->config, where, NULL,
                           "in ensemble %s, step of model '%s' receives inputs originated from "
                           "different decoupled models: %s, but %s",
                           f->config->model->name, reader, describe_stream(f, a),
                           describe_stream(f, b));
}

static bool is_decoupled(const Inference__ModelConfig *model)
{
    return model && model->model_transaction_policy && model->model_transaction_policy->decoupled;
}

/* Does nothing if the step is traced already, or one of its inputs is not. */
static wk_error *trace_step(fitting *f, size_t index, bool *progressed)
{
    const ensemble_step *step = f->plan->step[index];
    if (!step->n_input_map || !step->n_output_map ||
        tensor_named(f, step->output_map[0]->value)->is_traced)
        return NULL;
    for (size_t i = 0; i < step->n_input_map; i++)
        if (!tensor_named(f, step->input_map[i]->value)->is_traced)
            return NULL;
    const char *first = step->input_map[0]->value;
    for (size_t i = 1; i < step->n_input_map; i++)
        WK_TRY(check_same_stream(f, step->input_map[i], step->model_name, first,
                                 step->input_map[i]->value));
    for (size_t i = 0; i < step->n_output_map; i++) {
        tensor *output = tensor_named(f, step->output_map[i]->value);
        output->is_traced = *progressed = true;
        output->stream = is_decoupled(f->members[index]) ? index : tensor_named(f, first)->stream;
    }
    return NULL;
}

static wk_error *check_streams(fitting *f)
{
    const Inference__ModelConfig *model = f->config->model;
    for (bool progressed = true; progressed;) {
        progressed = false;
        for (size_t i = 0; i < f->plan->n_step; i++)
            WK_TRY(trace_step(f, i, &progressed));
    }
    for (size_t i = 1; i < model->n_output; i++)
        WK_TRY(check_same_stream(f, model->output[i], model->name, model->output[0]->name,
                                 model->output[i]->name));
    return NULL;
}

static wk_error *find_member(fitting *f, size_t index, wk_member_finder *find, void *data)
{
    const ensemble_step *step = f->plan->step[index];
    const char *name = f->config->model->name;
    if (!*step->model_namespace && strcmp(step->model_name, name) == 0)
        return wk_config_fault(f->config, step, "model_name",
                               "circular dependency between ensembles: step %zu of ensemble %s "
                               "names that ensemble itself",
                               index, name);
    const wk_config *member = NULL;
    wk_error *cause = find(data, step, &member);
    if (cause == wk_error_no_memory())
        return cause;
    if (!cause) {
        f->members[index] = member ? member->model : NULL;
        return NULL;
    }
    wk_error *err = wk_config_fault(
        f->config, step, "model_name", "ensemble '%s' depends on '%s' in step %zu: %s%s", name,
        step->model_name, index, cause->message,
        step->model_version ? ""
                            : ". A step without model_version means version 0; -1 is the latest");
    wk_error_free(cause);
    return err;
}

static wk_error *check_cache(const fitting *f)
{
    const Inference__ModelConfig *model = f->config->model;
    bool is_cached = model->response_cache && model->response_cache->enable;
    for (size_t i = 0; is_cached && i < f->plan->n_step; i++)
        if (is_decoupled(f->members[i]))
            return wk_config_fault(f->config, model->response_cache, "enable",
                                   "Response Cache does not currently support model %s: its member "
                                   "'%s' is decoupled. Please disable the response cache.",
                                   model->name, f->members[i]->name);
    return NULL;
}

static wk_error *fit(fitting *f, wk_member_finder *find, void *data)
{
    size_t step_count = f->plan->n_step;
    size_t mentions = f->config->model->n_input + f->config->model->n_output;
    for (size_t i = 0; i < step_count; i++)
        mentions += f->plan->step[i]->n_input_map + f->plan->step[i]->n_output_map;
    f->tensors = wk_arena_array(&f->scratch, mentions, sizeof *f->tensors);
    f->members =
        (const Inference__ModelConfig **)wk_arena_array(&f->scratch, step_count, sizeof(void *));
    if (!f->tensors || !f->members || !wk_name_set_init(&f->names, &f->scratch, mentions))
        return wk_error_no_memory();

    for (size_t i = 0; i < step_count; i++)
        WK_CHECK(find_member(f, i, find, data));
    WK_CHECK(claim_own_tensors(f));
    for (size_t i = 0; i < step_count; i++)
        if (f->members[i])
            WK_TRY(check_step(f, i));
    /* Again, now that every writer is known: a step may come before the one that feeds it. */
    for (size_t i = 0; i < step_count; i++)
        if (f->members[i])
            WK_TRY(check_inputs(f, i, true));
    WK_CHECK(check_cache(f));
    return wk_problem(check_streams(f));
}

wk_error *wk_config_fit_ensemble(wk_config *config, wk_member_finder *find, void *data)
{
    Inference__ModelConfig *model = config->model;
    fitting f = {.config = config, .plan = model->ensemble_scheduling};
    wk_error *err = fit(&f, find, data);
    bool streams = false;
    for (size_t i = 0; !err && i < f.plan->n_step; i++)
        streams |= is_decoupled(f.members[i]);
    wk_arena_fini(&f.scratch);
    WK_TRY(err);
    if (!model->model_transaction_policy)
        WK_TRY(wk_config_put_message(config, model, "model_transaction_policy", NULL));
    return wk_config_put(config, model->model_transaction_policy, "decoupled",
                         (wk_value){.integer = streams});
}
