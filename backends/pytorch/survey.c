/* survey.c: the question is the worker's auto_complete_config(). whelk_torch/backend.py answers it
 * with {"engine", "no_gpu", "input", "output"}, where a tensor is {"name", "type", "shape"}, so
 * that the kit completes the config as it does for other engines. */
#include "pytorch/survey.h"

#include "config/json_tree.h"
#include "kit/graph.h"
#include "python/host/record.h"

/* The caller owns *out. */
static wk_error *ask(wk_py_worker *worker, json_t **out)
{
    json_t *config = NULL;
    json_t *said = NULL;
    wk_py_message answer = {0};
    WK_TRY(wk_py_worker_import(worker));
    WK_TRY(wk_py_program_config(worker->program, &config));
    wk_py_line_clear(&worker->line);
    wk_py_record_add_notes(&worker->line, json_pack("{so}", "config", config));
    WK_TRY(wk_py_worker_ask(worker, WK_PY_COMPLETE_CONFIG, &answer));
    WK_TRY(wk_py_message_notes(&answer, &said));
    wk_error *err = wk_json_parse(wk_str_of(wk_json_text(said, "config")), out);
    json_decref(said);
    return err;
}

/* The names are borrowed from the entries. */
static wk_error *read_side(const json_t *entries, wk_arena *arena, wk_graph_side *side)
{
    side->count = json_array_size(entries);
    side->tensors = wk_arena_array(arena, side->count, sizeof *side->tensors);
    if (!side->tensors)
        return wk_error_no_memory();
    for (size_t i = 0; i < side->count; i++) {
        const json_t *entry = json_array_get(entries, i);
        const json_t *shape = json_object_get(entry, "shape");
        wk_graph_tensor *tensor = &side->tensors[i];
        tensor->name = wk_json_text(entry, "name");
        tensor->foreign = wk_json_text(entry, "type");
        tensor->type = wk_type_from_name(wk_str_of(tensor->foreign));
        tensor->rank = json_array_size(shape);
        tensor->dims = wk_arena_array(arena, tensor->rank, sizeof *tensor->dims);
        if (!tensor->dims)
            return wk_error_no_memory();
        for (size_t j = 0; j < tensor->rank; j++)
            tensor->dims[j] = json_integer_value(json_array_get(shape, j));
    }
    wk_graph_sort(side);
    return NULL;
}

static wk_error *complete(const json_t *survey, wk_hosted_model *model, int default_max_batch_size)
{
    wk_graph graph = {0};
    wk_error *err = read_side(json_object_get(survey, "input"), &graph.arena, &graph.inputs);
    if (!err)
        err = read_side(json_object_get(survey, "output"), &graph.arena, &graph.outputs);
    if (!err)
        err = wk_graph_complete(&graph, model, default_max_batch_size);
    wk_arena_fini(&graph.arena);
    return err;
}

wk_error *wk_torch_survey(wk_py_worker *worker, wk_hosted_model *model, int default_max_batch_size)
{
    json_t *survey = NULL;
    wk_error *err = ask(worker, &survey);
    if (!err)
        err = wk_hosted_model_set_engine(model, wk_json_text(survey, "engine"));
    if (!err && json_object_get(survey, "no_gpu"))
        err = wk_hosted_model_decline_gpus(model, wk_json_text(survey, "no_gpu"));
    if (!err && json_object_get(survey, "input"))
        err = complete(survey, model, default_max_batch_size);
    json_decref(survey);
    return err;
}
