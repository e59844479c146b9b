/* runner.c: see runner.h. */
#include "tensorflow/runner.h"

#include "tensorflow/tensors.h"

typedef struct {
    wk_tf_output tensor;
    wk_buf shape;   /* an output's */
    wk_buf strings; /* an output's BYTES, as on the wire */
} port_state;

struct wk_tf_runner {
    const wk_tf_session *session;
    const wk_tf_contract *contract;
    TF_Status *status;
    size_t port_count;
    port_state *ports;     /* the inputs, then the outputs */
    wk_tf_output *tensors; /* the arguments of a run, in the same order */
    TF_Tensor **values;
    size_t listed;
};

/* The engine's own threads take denormal numbers for zero. So must the one that calls it, to give
 * the same answers at the same speed. */
#if defined(__x86_64__)
#define FLUSH_DENORMALS 0x8040 /* FTZ and DAZ */
static uint64_t float_mode(void)
{
    return __builtin_ia32_stmxcsr();
}

static void set_float_mode(uint64_t mode)
{
    __builtin_ia32_ldmxcsr((unsigned)mode);
}
#elif defined(__aarch64__)
#define FLUSH_DENORMALS 0x1000000 /* FZ */
static uint64_t float_mode(void)
{
    uint64_t mode = 0;
    __asm__ volatile("mrs %0, fpcr" : "=r"(mode));
    return mode;
}

static void set_float_mode(uint64_t mode)
{
    __asm__ volatile("msr fpcr, %0" : : "r"(mode));
}
#else
#define FLUSH_DENORMALS 0
#define float_mode() 0
#define set_float_mode(mode) (void)(mode)
#endif

static wk_error *list_inputs(wk_tf_runner *runner, const wk_tensor *inputs)
{
    const wk_signature *signature = &runner->contract->signature;
    bool borrows = !runner->contract->habits.keeps_state;
    for (size_t i = 0; i < signature->input_count; i++) {
        const wk_port *port = &signature->inputs[i];
        if (!inputs[i].present)
            continue;
        wk_error *err =
            wk_tf_tensor_new(port->type, &inputs[i], borrows, &runner->values[runner->listed]);
        if (err)
            return wk_error_wrap(err, "input '%s'", port->name);
        runner->tensors[runner->listed++] = runner->ports[i].tensor;
    }
    return NULL;
}

static void list_outputs(wk_tf_runner *runner, const wk_tensor *outputs, bool all)
{
    const wk_signature *signature = &runner->contract->signature;
    for (size_t i = 0; i < signature->output_count; i++) {
        if (!all && !outputs[i].present)
            continue;
        runner->values[runner->listed] = NULL;
        runner->tensors[runner->listed++] = runner->ports[signature->input_count + i].tensor;
    }
}

static wk_error *read_outputs(wk_tf_runner *runner, TF_Tensor **values, wk_tensor *outputs)
{
    const wk_signature *signature = &runner->contract->signature;
    for (size_t i = 0; i < signature->output_count; i++) {
        const wk_port *port = &signature->outputs[i];
        port_state *state = &runner->ports[signature->input_count + i];
        if (!outputs[i].present)
            continue;
        wk_error *err =
            wk_tf_tensor_read(port->type, *values++, &state->shape, &state->strings, &outputs[i]);
        if (err)
            return wk_error_wrap(err, "output '%s'", port->name);
    }
    return NULL;
}

static wk_error *run(void *engine, const wk_tensor *inputs, wk_tensor *outputs)
{
    wk_tf_runner *runner = engine;
    WK_TRY(list_inputs(runner, inputs));
    size_t fed = runner->listed;
    list_outputs(runner, outputs, false);
    if (runner->listed == fed) /* the engine refuses a run for nothing, and a state may need it */
        list_outputs(runner, outputs, true);

    uint64_t mode = float_mode();
    set_float_mode(mode | FLUSH_DENORMALS);
    wk_tf.SessionRun(runner->session->handle, NULL, runner->tensors, runner->values, (int)fed,
                     runner->tensors + fed, runner->values + fed, (int)(runner->listed - fed), NULL,
                     0, NULL, runner->status);
    set_float_mode(mode);
    WK_TRY(wk_tf_check(runner->status));
    return read_outputs(runner, runner->values + fed, outputs);
}

static void clear(wk_buf *buf)
{
    buf->len = 0;
    if (buf->failed || buf->capacity > WK_SCRATCH_KEPT_BYTES)
        wk_buf_fini(buf);
}

static void finish(void *engine)
{
    wk_tf_runner *runner = engine;
    for (size_t i = 0; i < runner->listed; i++)
        if (runner->values[i])
            wk_tf.DeleteTensor(runner->values[i]);
    runner->listed = 0;
    for (size_t i = runner->contract->signature.input_count; i < runner->port_count; i++) {
        clear(&runner->ports[i].shape);
        clear(&runner->ports[i].strings);
    }
}

const wk_engine_calls *wk_tf_runner_calls(const wk_tf_contract *contract)
{
    static const wk_engine_calls plain = {.run = run, .finish = finish};
    static const wk_engine_calls with_state = {
        .run = run, .finish = finish, .remembers_rows = true};
    return contract->habits.keeps_state ? &with_state : &plain;
}

static wk_error *find_tensors(wk_tf_runner *runner)
{
    const wk_tf_contract *contract = runner->contract;
    size_t count = contract->signature.input_count + contract->signature.output_count;
    runner->ports = calloc(count + 1, sizeof *runner->ports);
    runner->tensors = calloc(count + 1, sizeof *runner->tensors);
    runner->values = calloc(count + 1, sizeof(TF_Tensor *));
    if (!runner->ports || !runner->tensors || !runner->values)
        return wk_error_no_memory();
    runner->port_count = count;
    for (size_t i = 0; i < count; i++)
        if (!wk_tf_session_tensor(runner->session, wk_str_of(contract->tensors[i]),
                                  &runner->ports[i].tensor))
            return wk_errorf(WK_INVALID_ARG, "the graph of model '%s' has no tensor '%s'",
                             contract->signature.model, contract->tensors[i]);
    return NULL;
}

wk_error *wk_tf_runner_new(const wk_tf_session *session, const wk_tf_contract *contract,
                           wk_tf_runner **out)
{
    wk_tf_runner *runner = malloc(sizeof *runner);
    if (!runner)
        return wk_error_no_memory();
    *runner = (wk_tf_runner){.session = session, .contract = contract, .status = wk_tf.NewStatus()};
    wk_error *err = find_tensors(runner);
    if (err)
        wk_tf_runner_free(runner);
    else
        *out = runner;
    return err;
}

void wk_tf_runner_free(wk_tf_runner *runner)
{
    if (!runner)
        return;
    for (size_t i = 0; i < runner->port_count; i++) {
        wk_buf_fini(&runner->ports[i].shape);
        wk_buf_fini(&runner->ports[i].strings);
    }
    wk_tf.DeleteStatus(runner->status);
    free(runner->ports);
    free(runner->tensors);
    free(runner->values);
    free(runner);
}
