/* subject_knobs.c: reads the knobs from a config, and writes them into its text. */
#include "tune/subject.h"

#include "config/message_json.h"

#include <inttypes.h>

#define DYNAMIC_BATCHING INFERENCE__MODEL_CONFIG__SCHEDULING_CHOICE_DYNAMIC_BATCHING
#define OPENVINO "cpu_execution_accelerator: [ { name: \"openvino\" } ]"

typedef Inference__ModelConfig model_config;
typedef Inference__ModelOptimizationPolicy__ExecutionAccelerators accelerators;

/* The parameter for the threads within an operator. */
static const struct {
    const char *backend;
    const char *key;
    const char *older_key;
} thread_parameters[] = {
    {"caffe2", "intra_op_thread_count", NULL},
    {"onnxruntime", "intra_op_thread_count", NULL},
    {"openvino", "INFERENCE_NUM_THREADS", NULL},
    {"pytorch", "INTRA_OP_THREAD_COUNT", "NUM_THREADS"},
    {"tensorflow", "TF_NUM_INTRA_THREADS", NULL},
};

static const Inference__ModelParameter *parameter_of(const model_config *model, const char *key)
{
    for (size_t i = 0; key && i < model->n_parameters; i++)
        if (strcmp(model->parameters[i]->key, key) == 0)
            return model->parameters[i]->value;
    return NULL;
}

/* NULL for a backend that has none. */
static const char *thread_key(const model_config *served)
{
    for (size_t i = 0; i < WK_COUNT_OF(thread_parameters); i++) {
        const char *key = thread_parameters[i].key;
        const char *older = thread_parameters[i].older_key;
        if (strcmp(served->backend, thread_parameters[i].backend) == 0)
            return parameter_of(served, older) && !parameter_of(served, key) ? older : key;
    }
    return NULL;
}

static const accelerators *accelerators_of(const model_config *model)
{
    return model->optimization ? model->optimization->execution_accelerators : NULL;
}

/* ---- Reading ---- */

static void read_instances(wk_subject *subject)
{
    const model_config *served = subject->served;
    wk_tune_space *space = &subject->space;
    bool is_on_cpu = true;
    for (size_t i = 0; i < served->n_instance_group; i++) {
        const Inference__ModelInstanceGroup *group = served->instance_group[i];
        space->present.instances += group->passive ? 0 : (uint32_t)group->count;
        space->devices = WK_MAX(space->devices, (uint32_t)group->n_gpus);
        is_on_cpu &= group->kind != INFERENCE__MODEL_INSTANCE_GROUP__KIND__KIND_GPU;
    }
    space->varies_instances = served->n_instance_group == 1;
    space->varies_threads = is_on_cpu && thread_key(served);
    space->shares_threads = strcmp(served->backend, "openvino") == 0;
    space->varies_engine = is_on_cpu && strcmp(served->backend, "onnxruntime") == 0;
    if (!space->varies_instances)
        subject->remark = "the model has several instance groups, which stay as they are";
}

static void read_batching(const model_config *served, wk_tune_space *space)
{
    space->varies_batches = served->max_batch_size > 0;
    space->present.batch = space->rows;
    if (served->scheduling_choice_case != DYNAMIC_BATCHING)
        return;
    const Inference__ModelDynamicBatching *batching = served->dynamic_batching;
    for (size_t i = 0; i < batching->n_preferred_batch_size; i++)
        space->present.batch =
            WK_MAX(space->present.batch, (uint32_t)batching->preferred_batch_size[i]);
    space->present.delay_us = batching->max_queue_delay_microseconds;
}

static void read_engine(const model_config *served, wk_knobs *knobs)
{
    const Inference__ModelParameter *threads = parameter_of(served, thread_key(served));
    uint64_t count;
    if (threads && wk_str_to_u64(wk_str_of(threads->string_value), &count))
        knobs->threads = (uint32_t)WK_MIN(count, UINT16_MAX);
    const accelerators *chosen = accelerators_of(served);
    for (size_t i = 0; chosen && i < chosen->n_cpu_execution_accelerator; i++)
        knobs->openvino |= strcmp(chosen->cpu_execution_accelerator[i]->name, "openvino") == 0;
}

/* What the backend completed, without the defaults that any config gets. */
static wk_error *draft_text(wk_subject *subject)
{
    model_config draft = *subject->served;
    Inference__ModelDynamicBatching batching = INFERENCE__MODEL_DYNAMIC_BATCHING__INIT;
    draft.name = (char *)protobuf_c_empty_string;
    draft.version_policy = NULL;
    draft.optimization = NULL;
    draft.n_instance_group = 0;
    if (subject->config_path || strcmp(draft.backend, "onnxruntime") == 0)
        draft.default_model_filename = (char *)protobuf_c_empty_string;
    if (draft.scheduling_choice_case == DYNAMIC_BATCHING) {
        batching = *draft.dynamic_batching;
        if (batching.n_preferred_batch_size == 1 &&
            batching.preferred_batch_size[0] == draft.max_batch_size)
            batching.n_preferred_batch_size = 0;
        draft.dynamic_batching = &batching;
    }
    wk_buf text = {0};
    wk_message_to_text(&draft.base, &text);
    subject->text = (wk_str){wk_arena_text(subject->arena, wk_buf_str(&text)), text.len};
    bool failed = text.failed || !subject->text.ptr;
    wk_buf_fini(&text);
    return failed ? wk_error_no_memory() : NULL;
}

wk_error *wk_subject_complete(wk_subject *subject, wk_str json, uint32_t rows, uint32_t cpus)
{
    wk_message *message;
    WK_TRY(wk_message_from_json(&inference__model_config__descriptor, json, WK_UNKNOWN_KEYS_SKIP,
                                subject->arena, &message));
    const model_config *served = subject->served = (const model_config *)message;
    if (rows > 1 && rows > (uint32_t)served->max_batch_size)
        return wk_errorf(WK_INVALID_ARG,
                         "--batch-size is %" PRIu32 ", but the model's max_batch_size is %" PRId32,
                         rows, served->max_batch_size);
    subject->space = (wk_tune_space){.cpus = cpus, .devices = 1, .rows = rows};
    read_instances(subject);
    read_batching(served, &subject->space);
    read_engine(served, &subject->space.present);
    return subject->has_config ? NULL : draft_text(subject);
}

/* ---- Writing ---- */

static wk_error *set_number(wk_edit *edit, const void *block, const char *field, const char *before,
                            uint64_t number, const char *after)
{
    const char *value = wk_arena_textf(edit->arena, "%s%" PRIu64 "%s", before, number, after);
    return value ? wk_edit_set(edit, block, field, value) : wk_error_no_memory();
}

static wk_error *write_engine(wk_edit *edit, bool openvino)
{
    const model_config *model = edit->model;
    const accelerators *chosen = accelerators_of(model);
    if (!openvino)
        return wk_edit_set(edit, chosen, "cpu_execution_accelerator", NULL);
    if (chosen)
        return wk_edit_add(edit, chosen, OPENVINO);
    if (model->optimization)
        return wk_edit_add(edit, model->optimization, "execution_accelerators { " OPENVINO " }");
    return wk_edit_add(edit, model, "optimization { execution_accelerators { " OPENVINO " } }");
}

static wk_error *write_instances(wk_edit *edit, const model_config *served, uint32_t count)
{
    if (edit->model->n_instance_group)
        return set_number(edit, edit->model->instance_group[0], "count", "", count, "");
    const char *kind = wk_enum_name(&inference__model_instance_group__kind__descriptor,
                                    served->instance_group[0]->kind);
    return wk_edit_add(edit, edit->model, "instance_group [ { count: %" PRIu32 " kind: %s } ]",
                       count, kind);
}

static wk_error *write_threads(wk_edit *edit, const char *key, uint32_t count)
{
    const Inference__ModelParameter *parameter = parameter_of(edit->model, key);
    if (parameter && wk_message_place(&parameter->base, NULL))
        return set_number(edit, parameter, "string_value", "\"", count, "\"");
    return wk_edit_add(edit, edit->model,
                       "parameters { key: \"%s\" value { string_value: \"%" PRIu32 "\" } }", key,
                       count);
}

/* max_batch_size is never lowered, since clients may send that many rows. */
static wk_error *write_batching(wk_edit *edit, const wk_subject *subject, const wk_knobs *knobs)
{
    const wk_knobs *present = &subject->space.present;
    uint32_t most = WK_MAX((uint32_t)subject->served->max_batch_size, knobs->batch);
    if (most != (uint32_t)edit->model->max_batch_size)
        WK_TRY(set_number(edit, edit->model, "max_batch_size", "", most, ""));
    if (edit->model->scheduling_choice_case != DYNAMIC_BATCHING)
        WK_TRY(wk_edit_add(edit, edit->model, "dynamic_batching { }"));
    const char *field = "preferred_batch_size";
    if (knobs->batch != present->batch)
        WK_TRY(knobs->batch == most ? wk_edit_set(edit, edit->model->dynamic_batching, field, NULL)
                                    : set_number(edit, edit->model->dynamic_batching, field, "[ ",
                                                 knobs->batch, " ]"));
    if (knobs->delay_us == present->delay_us)
        return NULL;
    return set_number(edit, edit->model->dynamic_batching, "max_queue_delay_microseconds", "",
                      knobs->delay_us, "");
}

wk_error *wk_subject_apply(const wk_subject *subject, const wk_knobs *knobs, wk_arena *arena,
                           wk_edit *out)
{
    const wk_knobs *present = &subject->space.present;
    WK_TRY(wk_edit_begin(out, arena, "the tuned config", subject->text));
    if (knobs->batch != present->batch || knobs->delay_us != present->delay_us)
        WK_TRY(write_batching(out, subject, knobs));
    if (knobs->instances != present->instances)
        WK_TRY(write_instances(out, subject->served, knobs->instances));
    if (knobs->threads != present->threads)
        WK_TRY(write_threads(out, thread_key(subject->served), knobs->threads));
    return knobs->openvino == present->openvino ? NULL : write_engine(out, knobs->openvino);
}
