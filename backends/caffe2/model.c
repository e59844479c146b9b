/* model.c: reads the two files, translates them for the config's tensors, and makes the session.
 * Each form of the weights is freed as soon as the next exists. */
#include "caffe2/model.h"

#include "base/file.h"
#include "caffe2/translate.h"

#include <malloc.h>

#define NET_MAX_BYTES ((size_t)INT32_MAX) /* protobuf's limit */

typedef struct {
    wk_graph graph; /* its arena also holds the job */
    wk_c2_job job;
    char *path;
    wk_buf net_bytes;
    wk_buf init_bytes;
    wk_onnx_writer writer;
} loading;

/* Read, not mapped, since a file may be cut short meanwhile. */
static wk_error *read_nets(loading *l, const wk_hosted_model *hosted)
{
    wk_arena *arena = &l->graph.arena;
    WK_TRY(wk_hosted_model_file(hosted, "model.netdef", &l->path));
    const char *name = wk_path_name(l->path);
    const char *init_path =
        wk_arena_textf(arena, "%.*sinit_%s", (int)(name - l->path), l->path, name);
    if (!init_path)
        return wk_error_no_memory();
    if (wk_path_is_absent(init_path))
        return wk_errorf(WK_UNAVAILABLE,
                         "unable to find '%s', the net that makes the weights (init_net.pb)",
                         init_path);
    WK_TRY(wk_file_read(l->path, NET_MAX_BYTES, &l->net_bytes));
    WK_TRY(wk_c2_net_parse(name, wk_buf_str(&l->net_bytes), arena, &l->job.net));
    WK_TRY(wk_file_read(init_path, NET_MAX_BYTES, &l->init_bytes));
    return wk_c2_net_parse(wk_path_name(init_path), wk_buf_str(&l->init_bytes), arena,
                           &l->job.init);
}

static wk_error *read_input(const wk_port *port, wk_c2_port *out)
{
    if (port->rank > WK_C2_MAX_RANK)
        return wk_errorf(WK_UNSUPPORTED,
                         "input '%s' has %zu dimensions, and at most %d can be used", port->name,
                         port->rank, WK_C2_MAX_RANK);
    *out = (wk_c2_port){port->name, {.type = port->type, .rank = port->ragged ? 1 : port->rank}};
    for (size_t i = 0; i < out->tensor.rank; i++)
        out->tensor.dims[i] = port->ragged ? -1 : port->dims[i];
    return NULL;
}

static wk_error *read_ports(loading *l, const wk_signature *signature)
{
    if (!signature->input_count || !signature->output_count)
        return wk_errorf(WK_INVALID_ARG,
                         "a NetDef has no types or shapes, so the configuration of '%s' must give "
                         "its inputs and outputs",
                         signature->model);
    wk_c2_job *job = &l->job;
    job->batches = signature->max_batch_size > 0;
    job->input_count = signature->input_count;
    job->output_count = signature->output_count;
    job->inputs = wk_arena_array(&l->graph.arena, job->input_count, sizeof *job->inputs);
    job->outputs = wk_arena_array(&l->graph.arena, job->output_count, sizeof *job->outputs);
    if (!job->inputs || !job->outputs)
        return wk_error_no_memory();
    for (size_t i = 0; i < job->input_count; i++) {
        const wk_port *port = &signature->inputs[i];
        WK_TRY(read_input(port, &job->inputs[i]));
        job->batches &= !port->ragged && port->origin == WK_FROM_REQUESTS;
    }
    for (size_t i = 0; i < job->output_count; i++)
        job->outputs[i].name = signature->outputs[i].name;
    return NULL;
}

static wk_error *describe(wk_c2_port *ports, size_t count, wk_arena *arena, wk_graph_side *side)
{
    side->tensors = wk_arena_array(arena, count, sizeof *side->tensors);
    if (!side->tensors)
        return wk_error_no_memory();
    for (; side->count < count; side->count++) {
        wk_c2_port *port = &ports[side->count];
        side->tensors[side->count] = (wk_graph_tensor){.name = port->name,
                                                       .type = port->tensor.type,
                                                       .dims = port->tensor.dims,
                                                       .rank = port->tensor.rank};
    }
    wk_graph_sort(side);
    return NULL;
}

/* Replaces *ports with a copy that has the graph's names. */
static wk_error *rename_ports(wk_port **ports, const wk_c2_port *blobs, size_t count,
                              wk_arena *arena)
{
    *ports = wk_arena_copy(arena, *ports, count * sizeof **ports);
    if (!*ports)
        return wk_error_no_memory();
    for (size_t i = 0; i < count; i++) {
        wk_onnx_name name = wk_onnx_name_of(blobs[i].tensor.value);
        (*ports)[i].name = wk_arena_text(arena, wk_str_of(name.text));
        if (!(*ports)[i].name)
            return wk_error_no_memory();
    }
    return NULL;
}

static wk_error *translate(loading *l, wk_c2_model *model, const wk_hosted_model *hosted)
{
    const wk_c2_job *job = &l->job;
    wk_graph *graph = &l->graph;
    WK_TRY(read_ports(l, &model->signature));
    WK_TRY(read_nets(l, hosted));
    WK_TRY(wk_c2_translate(job, &l->writer));
    WK_TRY(describe(job->inputs, job->input_count, &graph->arena, &graph->inputs));
    WK_TRY(describe(job->outputs, job->output_count, &graph->arena, &graph->outputs));
    WK_TRY(wk_graph_check(graph, &model->signature));

    wk_signature *renamed = &model->graph_signature;
    wk_arena *arena = &model->signature.arena;
    *renamed = model->signature;
    renamed->arena = (wk_arena){0};
    WK_TRY(rename_ports(&renamed->inputs, job->inputs, job->input_count, arena));
    return rename_ports(&renamed->outputs, job->outputs, job->output_count, arena);
}

/* Fills in the model's signatures. */
static wk_error *load(wk_c2_model *model, const wk_hosted_model *hosted, wk_ort_session *session)
{
    WK_TRY(wk_signature_init(&model->signature, hosted->name, hosted->config));

    loading l = {0};
    wk_error *err = translate(&l, model, hosted);
    wk_buf_fini(&l.init_bytes);
    wk_buf_fini(&l.net_bytes);
    wk_arena_fini(&l.graph.arena);
    free(l.path);

    wk_buf onnx = {0};
    if (!err)
        err = wk_onnx_finish(&l.writer, &onnx);
    wk_onnx_writer_fini(&l.writer);
    if (!err)
        err = wk_ort_session_init_translated(session, session->engine, hosted, wk_buf_str(&onnx));
    wk_buf_fini(&onnx);
    malloc_trim(0); /* the engine frees several copies of the weights, which malloc would keep */
    return err;
}

static wk_error *load_again(wk_ort_session *session, const wk_hosted_model *hosted)
{
    wk_c2_model scratch = {0};
    wk_error *err = load(&scratch, hosted, session);
    wk_c2_model_fini(&scratch);
    return err;
}

wk_error *wk_c2_model_init(wk_c2_model *model, wk_hosted_model *hosted, const wk_ort_engine *engine)
{
    wk_ort_session *first = NULL;
    WK_TRY(wk_ort_sessions_init(&model->sessions, engine, hosted, load_again, &first));
    return load(model, hosted, first);
}

void wk_c2_model_fini(wk_c2_model *model)
{
    wk_signature_fini(&model->signature);
    wk_ort_sessions_fini(&model->sessions);
}
