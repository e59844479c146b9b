/* runner.c: see runner.h. Scratch memory grows to what requests need, and is then reused. */
#include "nvtabular/runner.h"

#include "base/clock.h"
#include "kit/host.h"

#define MAX_KEPT_SCRATCH ((size_t)64 << 20)

struct wk_nvt_runner {
    TRITONBACKEND_ModelInstance *instance;
    const wk_nvt_plan *plan;
    bool has_batch_dimension;
    wk_nvt_run run;
    wk_nvt_column columns[]; /* one for each step */
};

wk_error *wk_nvt_runner_new(TRITONBACKEND_ModelInstance *instance, const wk_nvt_plan *plan,
                            bool has_batch_dimension, wk_nvt_runner **out)
{
    wk_nvt_runner *runner = wk_zalloc(sizeof *runner + plan->step_count * sizeof(wk_nvt_column));
    *out = runner;
    if (!runner)
        return wk_error_no_memory();
    runner->instance = instance;
    runner->plan = plan;
    runner->has_batch_dimension = has_batch_dimension;
    for (size_t i = 0; i < plan->step_count; i++)
        runner->columns[i] = plan->steps[i].constant;
    return NULL;
}

static void free_scratch(wk_nvt_run *run)
{
    void *storage = run->arena.storage;
    wk_arena_fini(&run->arena);
    free(storage);
}

void wk_nvt_runner_free(wk_nvt_runner *runner)
{
    if (runner)
        free_scratch(&runner->run);
    free(runner);
}

static void recycle_scratch(wk_nvt_run *run)
{
    size_t size = wk_align_up(run->taken + run->taken / 2, WK_ARENA_ALIGNMENT);
    bool should_grow = run->taken > run->arena.storage_size && size <= MAX_KEPT_SCRATCH;
    void *storage = should_grow ? aligned_alloc(WK_ARENA_ALIGNMENT, size) : NULL;
    run->taken = 0;
    if (!storage) {
        wk_arena_reset(&run->arena);
        return;
    }
    free_scratch(run);
    wk_arena_init(&run->arena, storage, size);
}

static wk_error *run_step(wk_nvt_runner *runner, const wk_nvt_step *step, wk_nvt_column *out)
{
    wk_nvt_column in[WK_NVT_MAX_ARGUMENTS];
    for (size_t i = 0; i < WK_NVT_MAX_ARGUMENTS; i++)
        in[i] = runner->columns[step->arguments[i]];
    if (step->operation->function)
        return step->operation->function(step, &runner->run, in, out);
    wk_nvt_number *cells = wk_nvt_fill(&runner->run, out, in->count);
    if (!cells)
        return wk_error_no_memory();
    step->operation->mapping(step, in, cells);
    return NULL;
}

/* ---- Outputs, which need not be aligned ---- */

static inline void write_whole(const wk_nvt_column *column, size_t size, size_t stride, char *out)
{
    for (size_t i = 0; i < column->count; i++)
        memcpy(out + i * stride, (const char *)column->cells + i * sizeof(int64_t), size);
}

static void write_numbers(const wk_nvt_column *column, wk_type type, size_t stride, char *out)
{
    if (type == WK_TYPE_FP32) {
        for (size_t i = 0; i < column->count; i++)
            memcpy(out + i * stride, &(float){(float)column->reals[i]}, sizeof(float));
    } else if (type == WK_TYPE_BOOL) {
        for (size_t i = 0; i < column->count; i++)
            out[i * stride] = (char)(column->ints[i] != 0);
    } else if (wk_type_size(type) == sizeof(int64_t)) {
        write_whole(column, sizeof(int64_t), stride, out);
    } else if (wk_type_size(type) == sizeof(int32_t)) {
        write_whole(column, sizeof(int32_t), stride, out);
    } else {
        write_whole(column, wk_type_size(type), stride, out);
    }
}

/* A null becomes an empty string. */
static void write_texts(const wk_nvt_column *column, char *out)
{
    for (size_t i = 0; i < column->count; i++) {
        wk_str text = column->texts[i];
        memcpy(out, &(uint32_t){(uint32_t)text.len}, sizeof(uint32_t));
        if (text.len)
            memcpy(out + sizeof(uint32_t), text.ptr, text.len);
        out += sizeof(uint32_t) + text.len;
    }
}

static wk_error *open_output(TRITONBACKEND_Response *response, const wk_nvt_output *output,
                             size_t rows, size_t size, void **data)
{
    int64_t dims[2] = {(int64_t)rows, (int64_t)output->step_count};
    if (output->layout != WK_NVT_ROWS) {
        dims[1] *= dims[0];
        dims[0] = output->layout == WK_NVT_FLAT ? dims[1] : 1;
    }
    TRITONBACKEND_Output *handle = NULL;
    TRITONSERVER_MemoryType memory = TRITONSERVER_MEMORY_CPU;
    int64_t device = 0;
    WK_TRY_HOST(TRITONBACKEND_ResponseOutput(response, &handle, output->name,
                                             (TRITONSERVER_DataType)output->type, dims,
                                             output->layout == WK_NVT_FLAT ? 1 : 2));
    WK_TRY_HOST(TRITONBACKEND_OutputBuffer(handle, data, size, &memory, &device));
    if (size && (!*data || memory == TRITONSERVER_MEMORY_GPU))
        return wk_errorf(WK_UNSUPPORTED, "output '%s' got no CPU memory", output->name);
    return NULL;
}

static wk_error *add_output(const wk_nvt_runner *runner, const wk_nvt_output *output,
                            TRITONBACKEND_Response *response)
{
    size_t rows = output->step_count ? runner->columns[output->steps[0]].count : 0;
    size_t element_size = wk_type_size(output->type);
    size_t stride = element_size * output->step_count;
    size_t size = rows * stride;
    for (size_t i = 0; i < output->step_count; i++) {
        const wk_nvt_column *column = &runner->columns[output->steps[i]];
        if (column->count != rows)
            return wk_nvt_misfit();
        for (size_t j = 0; column->kind == WK_NVT_TEXT && j < rows; j++)
            size += sizeof(uint32_t) + column->texts[j].len;
    }
    void *data = NULL;
    WK_TRY(open_output(response, output, rows, size, &data));
    for (size_t i = 0; size && i < output->step_count; i++) {
        const wk_nvt_column *column = &runner->columns[output->steps[i]];
        if (column->kind == WK_NVT_TEXT)
            write_texts(column, data);
        else
            write_numbers(column, output->type, stride, (char *)data + i * element_size);
    }
    return NULL;
}

/* Requests mostly name outputs in the plan's order, so the search starts at the name's place. */
static const wk_nvt_output *find_output(const wk_nvt_plan *plan, const char *name, size_t place)
{
    for (size_t i = 0; i < plan->output_count; i++) {
        const wk_nvt_output *output = &plan->outputs[(place + i) % plan->output_count];
        if (strcmp(output->name, name) == 0)
            return output;
    }
    return NULL;
}

/* ---- Requests ---- */

static wk_error *fill_response(wk_nvt_runner *runner, TRITONBACKEND_Request *request,
                               TRITONBACKEND_Response *response)
{
    const wk_nvt_plan *plan = runner->plan;
    runner->run.request = request;
    for (size_t i = 0; i < plan->step_count; i++)
        if (plan->steps[i].operation)
            WK_TRY(run_step(runner, &plan->steps[i], &runner->columns[i]));
    uint32_t count = 0;
    WK_TRY_HOST(TRITONBACKEND_RequestOutputCount(request, &count));
    for (uint32_t i = 0; i < count; i++) {
        const char *name = NULL;
        WK_TRY_HOST(TRITONBACKEND_RequestOutputName(request, i, &name));
        const wk_nvt_output *output = find_output(plan, name, i);
        WK_TRY(output ? add_output(runner, output, response) : wk_nvt_misfit());
    }
    return NULL;
}

static wk_error *count_items(TRITONBACKEND_Request *request, uint64_t *out)
{
    TRITONBACKEND_Input *input = NULL;
    const int64_t *dims = NULL;
    uint32_t rank = 0;
    WK_TRY_HOST(TRITONBACKEND_RequestInputByIndex(request, 0, &input));
    WK_TRY_HOST(TRITONBACKEND_InputProperties(input, NULL, NULL, &dims, &rank, NULL, NULL));
    *out = rank ? (uint64_t)dims[0] : 1;
    return NULL;
}

/* Without a response there is no way to say why, but the caller's wait must still end. */
static TRITONSERVER_Error *end_unanswered(TRITONBACKEND_Request *request)
{
    TRITONBACKEND_ResponseFactory *factory = NULL;
    TRITONSERVER_Error *error = TRITONBACKEND_ResponseFactoryNew(&factory, request);
    if (error)
        return error;
    wk_host_log_failure(
        TRITONBACKEND_ResponseFactorySendFlags(factory, TRITONSERVER_RESPONSE_COMPLETE_FINAL),
        "end a request");
    return TRITONBACKEND_ResponseFactoryDelete(factory);
}

/* Returns the number of items that it answered. Takes the time of its start, and leaves its end. */
static uint64_t answer(wk_nvt_runner *runner, TRITONBACKEND_Request *request, uint64_t *time_ns)
{
    uint64_t items = 1;
    uint64_t start_ns = *time_ns;
    TRITONBACKEND_Response *response = NULL;
    wk_error *err = wk_from_host(TRITONBACKEND_ResponseNew(&response, request));
    if (!err && runner->has_batch_dimension)
        err = count_items(request, &items);
    if (!err)
        err = fill_response(runner, request, response);
    recycle_scratch(&runner->run);

    /* Reported first, so that a caller who has the answer also finds it in the statistics. */
    *time_ns = wk_now_ns();
    TRITONSERVER_Error *error = wk_to_host(err);
    wk_host_log_failure(TRITONBACKEND_ModelInstanceReportStatistics(runner->instance, request,
                                                                    !error, start_ns, start_ns,
                                                                    *time_ns, *time_ns),
                        "report statistics");
    wk_host_log_failure(
        response ? TRITONBACKEND_ResponseSend(response, TRITONSERVER_RESPONSE_COMPLETE_FINAL, error)
                 : end_unanswered(request),
        "send a response");
    wk_host_log_failure(TRITONBACKEND_RequestRelease(request, TRITONSERVER_REQUEST_RELEASE_ALL),
                        "release a request");
    if (!error)
        return items;
    TRITONSERVER_ErrorDelete(error);
    return 0;
}

void wk_nvt_runner_execute(wk_nvt_runner *runner, TRITONBACKEND_Request **requests, uint32_t count)
{
    uint64_t start_ns = wk_now_ns();
    uint64_t end_ns = start_ns;
    uint64_t items = 0;
    for (uint32_t i = 0; i < count; i++)
        items += answer(runner, requests[i], &end_ns);
    if (items)
        wk_host_log_failure(TRITONBACKEND_ModelInstanceReportBatchStatistics(
                                runner->instance, items, start_ns, start_ns, end_ns, end_ns),
                            "report statistics");
}
