/* runner.c: the outputs are read where the worker wrote them, so the worker stays on loan from a
 * run until its finish. */
#include "pytorch/runner.h"

#include "python/host/record.h"

struct wk_torch_runner {
    wk_py_supervisor *supervisor;
    const wk_signature *signature;
    wk_py_worker *worker;    /* on loan, or NULL */
    wk_buf wanted;           /* the names of this run's outputs */
    wk_py_tensor received[]; /* by output; holds the shapes */
};

static void give_back(void *engine)
{
    wk_torch_runner *runner = engine;
    if (runner->worker)
        wk_py_supervisor_give_back(runner->supervisor);
    runner->worker = NULL;
}

static wk_error *list_wanted(wk_torch_runner *runner, const wk_tensor *outputs)
{
    runner->wanted.len = 0;
    for (size_t i = 0; i < runner->signature->output_count; i++) {
        const char *name = runner->signature->outputs[i].name;
        if (outputs[i].present)
            wk_buf_add(&runner->wanted, name, strlen(name) + 1);
    }
    if (!runner->wanted.failed)
        return NULL;
    wk_buf_fini(&runner->wanted);
    return wk_error_no_memory();
}

/* wk_py_worker_ask reports a failure to write. */
static void write_question(const wk_torch_runner *runner, const wk_tensor *inputs)
{
    const wk_signature *signature = runner->signature;
    wk_py_line *line = &runner->worker->line;
    wk_py_record record = {.names = wk_buf_str(&runner->wanted)};
    for (size_t i = 0; i < signature->input_count; i++)
        record.tensor_count += inputs[i].present;
    wk_py_line_clear(line);
    wk_py_record_add(line, &record);
    for (size_t i = 0; i < signature->input_count; i++) {
        const wk_port *port = &signature->inputs[i];
        const wk_tensor *input = &inputs[i];
        if (!input->present)
            continue;
        char *room =
            wk_py_tensor_add(line, port->name, port->type, input->shape, input->rank, input->size);
        if (room && input->size)
            memcpy(room, input->data, input->size);
    }
}

static wk_error *ask(wk_torch_runner *runner, const wk_tensor *inputs, wk_py_message *answer)
{
    for (unsigned attempt = 1;; attempt++) {
        WK_TRY(wk_py_supervisor_borrow(runner->supervisor, &runner->worker));
        write_question(runner, inputs);
        *answer = (wk_py_message){0};
        wk_error *err = wk_py_worker_ask(runner->worker, WK_PY_EXECUTE, answer);
        if (!err || !wk_py_should_ask_again(runner->worker, answer, attempt))
            return err;
        wk_error_free(err);
        give_back(runner);
    }
}

static wk_error *read_record(wk_torch_runner *runner, wk_str records, wk_py_record *record)
{
    wk_error *damage = wk_py_record_next(&records, record);
    if (!damage)
        return NULL;
    wk_error_free(damage);
    return wk_py_worker_silence(runner->worker);
}

static wk_error *error_in(const wk_py_record *record)
{
    json_t *notes = NULL;
    WK_TRY(wk_py_record_notes(record, &notes));
    wk_error *err = wk_py_notes_error(notes);
    json_decref(notes);
    return err;
}

static wk_error *read_outputs(wk_torch_runner *runner, wk_str tensors, wk_tensor *outputs)
{
    const wk_signature *signature = runner->signature;
    for (size_t i = 0; i < signature->output_count; i++)
        runner->received[i].name = NULL;
    for (wk_py_tensor tensor; wk_py_tensor_next(&tensors, &tensor);) {
        size_t index = wk_port_find(signature->outputs, signature->output_count, tensor.name);
        if (index < signature->output_count)
            runner->received[index] = tensor;
    }
    for (size_t i = 0; i < signature->output_count; i++) {
        const wk_port *port = &signature->outputs[i];
        const wk_py_tensor *tensor = &runner->received[i];
        if (!outputs[i].present)
            continue;
        if (!tensor->name || tensor->type != port->type)
            return wk_errorf(WK_INTERNAL, "the worker of model '%s' gave no output '%s' of TYPE_%s",
                             signature->model, port->name, wk_type_config_name(port->type));
        outputs[i].shape = tensor->dims;
        outputs[i].rank = tensor->rank;
        outputs[i].data = (void *)tensor->data.ptr;
        outputs[i].size = tensor->data.len;
    }
    return NULL;
}

/* No port is foreseen, so no output is placed. */
static wk_error *run(void *engine, const wk_tensor *inputs, wk_tensor *outputs)
{
    wk_torch_runner *runner = engine;
    wk_py_message answer = {0};
    wk_py_record record = {0};
    WK_TRY(list_wanted(runner, outputs));
    wk_error *err = ask(runner, inputs, &answer);
    if (!err)
        err = read_record(runner, answer.records, &record);
    if (err) { /* the model's own errors come in the record, and the worker logs those */
        WK_HOST_LOG(ERROR, "model '%s': %s", runner->signature->model, err->message);
        return err;
    }
    WK_TRY(error_in(&record));
    return read_outputs(runner, record.tensors, outputs);
}

const wk_engine_calls wk_torch_runner_calls = {.run = run, .finish = give_back};
const wk_engine_calls wk_torch_sequence_runner_calls = {
    .run = run, .finish = give_back, .remembers_rows = true};

wk_error *wk_torch_runner_new(wk_py_supervisor *supervisor, const wk_signature *signature,
                              wk_torch_runner **out)
{
    wk_torch_runner *runner =
        wk_zalloc(sizeof *runner + signature->output_count * sizeof *runner->received);
    if (!runner)
        return wk_error_no_memory();
    runner->supervisor = supervisor;
    runner->signature = signature;
    *out = runner;
    return NULL;
}

void wk_torch_runner_free(wk_torch_runner *runner)
{
    if (!runner)
        return;
    wk_buf_fini(&runner->wanted);
    free(runner);
}
