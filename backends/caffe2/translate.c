/* translate.c: follows the blobs through both nets. A blob is a variable, which operators
 * overwrite, and ONNX has only values; so each blob holds its latest value. A pass from the end
 * first finds the operators that the outputs depend on. */
#include "caffe2/translate.h"

#include "base/suggest.h"
#include "caffe2/operators.h"

#include <stdio.h>

#define MAX_BLOBS_NAMED 10

typedef struct {
    wk_str name;
    wk_c2_tensor *tensor;          /* NULL while it holds nothing */
    const wk_c2_operator *dropper; /* it was last written as a further output of this one */
    bool is_needed;                /* its value at the point that the backward pass has reached */
    bool is_written;               /* by the net that answers requests */
    bool is_source;                /* that net reads it before it writes it */
    bool is_weight;                /* the init net writes it */
    bool is_input;
} blob;

typedef struct {
    const wk_c2_job *job;
    wk_onnx_writer *writer;
    wk_arena arena;
    blob *blobs; /* every name that occurs, sorted */
    size_t blob_count;
    size_t filled_bytes;
} translation;

/* Also for blobs, which start with their names. */
static int by_name(const void *left, const void *right)
{
    const wk_str *a = left;
    const wk_str *b = right;
    int order = memcmp(a->ptr, b->ptr, WK_MIN(a->len, b->len));
    return order ? order : (a->len > b->len) - (a->len < b->len);
}

static blob *blob_of(const translation *t, wk_str name)
{
    return bsearch(&name, t->blobs, t->blob_count, sizeof *t->blobs, by_name);
}

static void list_names(wk_buf *all, const wk_c2_names *list)
{
    wk_buf_add(all, list->names, list->count * sizeof *list->names);
}

static void list_net(wk_buf *all, const wk_c2_net *net)
{
    list_names(all, &net->external_inputs);
    for (uint32_t i = 0; i < net->operator_count; i++) {
        list_names(all, &net->operators[i].inputs);
        list_names(all, &net->operators[i].outputs);
    }
}

static void list_ports(wk_buf *all, const wk_c2_port *ports, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        wk_str name = wk_str_of(ports[i].name);
        wk_buf_add(all, &name, sizeof name);
    }
}

static wk_error *index_blobs(translation *t)
{
    wk_buf all = {0};
    list_net(&all, &t->job->init);
    list_net(&all, &t->job->net);
    list_ports(&all, t->job->inputs, t->job->input_count);
    list_ports(&all, t->job->outputs, t->job->output_count);
    wk_str *names = (void *)all.ptr;
    size_t count = all.len / sizeof *names;
    t->blobs = all.failed ? NULL : wk_arena_array(&t->arena, count, sizeof *t->blobs);
    if (t->blobs && names) {
        qsort(names, count, sizeof *names, by_name);
        for (size_t i = 0; i < count; i++)
            if (i == 0 || !wk_str_eq(names[i - 1], names[i]))
                t->blobs[t->blob_count++].name = names[i];
    }
    wk_buf_fini(&all);
    return t->blobs ? NULL : wk_error_no_memory();
}

static void find_roles(translation *t)
{
    const wk_c2_job *job = t->job;
    for (uint32_t i = 0; i < job->init.operator_count; i++) {
        const wk_c2_names *outputs = &job->init.operators[i].outputs;
        for (uint32_t j = 0; j < outputs->count; j++)
            blob_of(t, outputs->names[j])->is_weight = true;
    }
    for (uint32_t i = 0; i < job->net.external_inputs.count; i++)
        blob_of(t, job->net.external_inputs.names[i])->is_source = true;
    for (uint32_t i = 0; i < job->net.operator_count; i++) {
        const wk_c2_operator *op = &job->net.operators[i];
        for (uint32_t j = 0; j < op->inputs.count; j++) {
            blob *read = blob_of(t, op->inputs.names[j]);
            read->is_source |= !read->is_written;
        }
        for (uint32_t j = 0; j < op->outputs.count; j++)
            blob_of(t, op->outputs.names[j])->is_written = true;
    }
    for (size_t i = 0; i < job->input_count; i++)
        blob_of(t, wk_str_of(job->inputs[i].name))->is_input = true;
}

/* ---- The config against the nets ---- */

static bool is_fed(const blob *candidate)
{
    return candidate->is_source && !candidate->is_weight;
}

static bool is_computed(const blob *candidate)
{
    return candidate->is_written;
}

static bool is_lacking(const blob *candidate)
{
    return candidate->is_needed && !candidate->is_weight;
}

/* Takes err, and adds the names of the blobs that pass, and the one that `wrong` is nearest to. */
static wk_error *name_blobs(translation *t, wk_error *err, bool (*passes)(const blob *),
                            const char *wrong)
{
    wk_suggestion suggestion = {.wrong = wk_str_of(wrong)};
    size_t count = 0;
    for (const blob *each = t->blobs; each < t->blobs + t->blob_count; each++) {
        if (!passes(each))
            continue;
        if (count++ < MAX_BLOBS_NAMED)
            err = wk_error_append(err, "%s'%.*s'", count > 1 ? ", " : "", WK_STR_ARG(each->name));
        const char *name =
            *wrong ? wk_arena_textf(&t->arena, "%.*s", WK_STR_ARG(each->name)) : NULL;
        if (name)
            wk_suggestion_offer(&suggestion, name);
    }
    if (count == 0)
        return wk_error_append(err, "none");
    if (count > MAX_BLOBS_NAMED)
        err = wk_error_append(err, " and %zu more", count - MAX_BLOBS_NAMED);
    const char *likely = wk_suggestion_likely(&suggestion);
    return likely ? wk_error_append(err, "; did you mean '%s'?", likely) : err;
}

static bool is_read_first(const blob *candidate)
{
    return candidate->is_source;
}

static wk_error *check_ports(translation *t)
{
    const wk_c2_job *job = t->job;
    bool has_fed = false; /* some exporters put a stand-in for the input among the weights */
    for (size_t i = 0; i < t->blob_count; i++)
        has_fed |= is_fed(&t->blobs[i]);
    for (size_t i = 0; i < job->input_count; i++) {
        const char *name = job->inputs[i].name;
        if (blob_of(t, wk_str_of(name))->is_source)
            continue;
        wk_error *err = wk_errorf(WK_INVALID_ARG,
                                  "unexpected inference input '%s', allowed inputs are: ", name);
        return name_blobs(t, err, has_fed ? is_fed : is_read_first, name);
    }
    for (size_t i = 0; i < job->output_count; i++) {
        const char *name = job->outputs[i].name;
        const blob *wanted = blob_of(t, wk_str_of(name));
        if (wanted->is_written || wanted->is_weight || wanted->is_input)
            continue;
        wk_error *err = wk_errorf(WK_INVALID_ARG,
                                  "unexpected inference output '%s', allowed outputs are: ", name);
        return name_blobs(t, err, is_computed, name);
    }
    return NULL;
}

/* ---- From the outputs back ---- */

/* Returns a flag for each operator, or NULL without memory. */
static bool *find_needed(translation *t, const wk_c2_net *net)
{
    bool *needed = wk_arena_array(&t->arena, net->operator_count, sizeof *needed);
    for (uint32_t i = net->operator_count; needed && i-- > 0;) {
        const wk_c2_operator *op = &net->operators[i];
        for (uint32_t j = 0; j < op->outputs.count; j++) {
            blob *written = blob_of(t, op->outputs.names[j]);
            needed[i] |= written->is_needed;
            written->is_needed = false;
        }
        for (uint32_t j = 0; needed[i] && j < op->inputs.count; j++)
            blob_of(t, op->inputs.names[j])->is_needed = true;
    }
    return needed;
}

static wk_error *check_nothing_lacks(translation *t)
{
    bool lacks = false;
    for (blob *each = t->blobs; each < t->blobs + t->blob_count; each++) {
        each->is_needed &= !each->is_input;
        lacks |= is_lacking(each);
    }
    if (!lacks)
        return NULL;
    wk_error *err = wk_errorf(WK_INVALID_ARG,
                              "'%s' reads blobs that are neither inputs in the configuration nor "
                              "made by the %u operators of '%s': ",
                              t->job->net.file, t->job->init.operator_count, t->job->init.file);
    return name_blobs(t, err, is_lacking, "");
}

/* ---- From the weights on ---- */

static wk_error *read_blob(const translation *t, wk_str name, wk_c2_tensor *out)
{
    const blob *read = blob_of(t, name);
    if (read->tensor) {
        *out = *read->tensor;
        return NULL;
    }
    if (read->dropper)
        return wk_errorf(WK_UNSUPPORTED,
                         "'%.*s' is a further output of %.*s, of which only the first is computed",
                         WK_STR_ARG(name), WK_STR_ARG(read->dropper->type));
    return wk_errorf(WK_INVALID_ARG, "nothing has made '%.*s' by then", WK_STR_ARG(name));
}

static wk_error *write_blob(translation *t, wk_str name, const wk_c2_tensor *tensor)
{
    blob *written = blob_of(t, name);
    written->tensor = wk_arena_copy(&t->arena, tensor, sizeof *tensor);
    return written->tensor ? NULL : wk_error_no_memory();
}

static wk_error *add_operator(translation *t, const wk_c2_operator *op)
{
    wk_c2_tensor *inputs = wk_arena_array(&t->arena, op->inputs.count, sizeof *inputs);
    if (!inputs)
        return wk_error_no_memory();
    for (uint32_t i = 0; i < op->inputs.count; i++)
        WK_TRY(read_blob(t, op->inputs.names[i], &inputs[i]));
    wk_c2_step step = {.op = op,
                       .writer = t->writer,
                       .inputs = inputs,
                       .input_count = op->inputs.count,
                       .filled_bytes = &t->filled_bytes};
    wk_error *err = wk_c2_translate_step(&step);
    if (t->writer->graph.failed) { /* which may be why a translator left an argument unread */
        wk_error_free(err);
        return wk_error_no_memory();
    }
    WK_TRY(err);
    for (uint32_t i = 1; i < op->outputs.count; i++) {
        blob *dropped = blob_of(t, op->outputs.names[i]);
        dropped->tensor = NULL;
        dropped->dropper = op;
    }
    return write_blob(t, op->outputs.names[0], &step.output);
}

static wk_error *add_net(translation *t, const wk_c2_net *net, const bool *needed)
{
    for (uint32_t i = 0; i < net->operator_count; i++) {
        const wk_c2_operator *op = &net->operators[i];
        if (!needed[i])
            continue;
        char label[64];
        snprintf(label, sizeof label, "operator %u (%.*s)", i + 1, WK_STR_ARG(op->type));
        t->writer->label = label;
        wk_error *err = add_operator(t, op);
        t->writer->label = NULL;
        if (err)
            return wk_error_wrap(err, "%s of '%s', which makes '%.*s'", label, net->file,
                                 WK_STR_ARG(op->outputs.names[0]));
    }
    return NULL;
}

static wk_error *add_inputs(translation *t)
{
    for (size_t i = 0; i < t->job->input_count; i++) {
        wk_c2_port *port = &t->job->inputs[i];
        wk_c2_tensor *tensor = &port->tensor;
        WK_TRY(wk_error_wrap(wk_c2_check_size(tensor), "input '%s'", port->name));
        wk_onnx_form form = {tensor->type, tensor->dims, tensor->rank, t->job->batches};
        tensor->value = wk_onnx_input_of(t->writer, &form);
        WK_TRY(write_blob(t, wk_str_of(port->name), tensor));
    }
    return NULL;
}

/* Each gets a node of its own, since it may be an input, a weight or another output as well. */
static wk_error *add_outputs(translation *t)
{
    for (size_t i = 0; i < t->job->output_count; i++) {
        wk_c2_port *port = &t->job->outputs[i];
        wk_c2_tensor *tensor = &port->tensor;
        WK_TRY(read_blob(t, wk_str_of(port->name), tensor));
        tensor->value = WK_ONNX(t->writer, "Identity", (tensor->value), {0});
        wk_onnx_form form = {tensor->type, tensor->dims, tensor->rank, false};
        wk_onnx_output_of(t->writer, tensor->value, &form);
    }
    return NULL;
}

static wk_error *check_nets(const wk_c2_job *job)
{
    if (wk_c2_only_fills(&job->net) && !wk_c2_only_fills(&job->init) && job->init.operator_count)
        return wk_errorf(WK_INVALID_ARG,
                         "'%s' has only weights, and '%s' has the layers: swap them", job->net.file,
                         job->init.file);
    if (!job->net.operator_count)
        return wk_errorf(WK_INVALID_ARG, "'%s' has no operators", job->net.file);
    return wk_c2_check_types((wk_c2_net[]){job->init, job->net}, 2);
}

static wk_error *translate(translation *t)
{
    const wk_c2_job *job = t->job;
    WK_TRY(check_nets(job));
    WK_TRY(index_blobs(t));
    find_roles(t);
    WK_TRY(check_ports(t));

    for (size_t i = 0; i < job->output_count; i++)
        blob_of(t, wk_str_of(job->outputs[i].name))->is_needed = true;
    const bool *net_needs = find_needed(t, &job->net);
    if (!net_needs)
        return wk_error_no_memory();
    WK_TRY(check_nothing_lacks(t));
    const bool *init_needs = find_needed(t, &job->init);
    if (!init_needs)
        return wk_error_no_memory();

    WK_TRY(add_net(t, &job->init, init_needs));
    WK_TRY(add_inputs(t));
    WK_TRY(add_net(t, &job->net, net_needs));
    return add_outputs(t);
}

wk_error *wk_c2_translate(const wk_c2_job *job, wk_onnx_writer *writer)
{
    translation t = {.job = job, .writer = writer};
    wk_error *err = translate(&t);
    wk_arena_fini(&t.arena);
    return err;
}
