/* message.c: makes requests and responses of parcels, and parcels of responses; see run.h. */
#include "ensemble/run.h"

#include "model/transit.h"
#include "telemetry/log.h"

#define SEQUENCE_ID "sequence_id"
#define SEQUENCE_START "sequence_start"
#define SEQUENCE_END "sequence_end"

wk_error *wk_ensemble_blame(const wk_ensemble *ensemble, uint32_t step, wk_error *err)
{
    /* Clients match on how Triton's message begins, so the step comes last. */
    wk_error *named =
        wk_errorf(err->code, "in ensemble '%s', %s", ensemble->model->info.name, err->message);
    wk_error_free(err);
    if (step == WK_NO_STEP)
        return named;
    return wk_error_append(named, " (step %u, model '%s')", step,
                           ensemble->graph.steps[step].model_name);
}

/* The first that any of the job's inputs carries, or NULL. */
static const wk_sequence_mark *mark_of_inputs(const wk_job *job, uint32_t count)
{
    for (uint32_t i = 0; i < count; i++)
        if (job->inputs[i] && job->inputs[i]->mark)
            return job->inputs[i]->mark;
    return NULL;
}

/* ---- A step's request ---- */

static wk_error *add_input(wk_job *job, const char *name, const wk_parcel *parcel)
{
    wk_request *request = job->request;
    const wk_model *member = request->model;
    wk_shape shape = {.dims = parcel->dims, .rank = parcel->rank};
    bool batches = member->info.max_batch_size > 0;
    const wk_port *port = batches == parcel->is_batched
                              ? NULL
                              : wk_ports_find(&member->inputs, name, request->input_count);
    if (port)
        shape = wk_parcel_shape(parcel, port->outer, batches, &job->arena);
    if (!shape.dims)
        return wk_error_no_memory();
    WK_TRY(wk_request_add_input(request, name, parcel->type, shape.dims, shape.rank));
    wk_input *input = request->inputs[request->input_count - 1];
    for (uint32_t i = 0; i < parcel->buffer_count; i++)
        WK_TRY(wk_input_append(input, parcel->buffers[i].data, parcel->buffers[i].memory));
    for (const wk_input *at = parcel->policies; at; at = at->next_policy)
        for (uint32_t i = 0; i < at->buffer_count; i++)
            WK_TRY(wk_input_append_for_policy(input, at->name, at->buffers[i].data,
                                              at->buffers[i].memory));
    return NULL;
}

static wk_error *ask_for_outputs(const wk_job *job, const wk_step *step)
{
    const bool *is_needed = job->run->needs.tensors;
    uint32_t count = 0;
    for (uint32_t i = 0; i < step->output_count; i++)
        count += is_needed[step->outputs[i].tensor];
    if (count == job->request->model->outputs.count)
        return NULL; /* naming none asks for all */
    for (uint32_t i = 0; i < step->output_count; i++)
        if (is_needed[step->outputs[i].tensor])
            WK_TRY(wk_request_add_output(job->request, step->outputs[i].port));
    return NULL;
}

static wk_error *take_mark(wk_job *job, const wk_sequence_mark *mark)
{
    wk_request *request = job->request;
    job->mark = wk_sequence_mark_copy(mark, &job->arena);
    if (!job->mark)
        return wk_error_no_memory();
    request->flags = mark->flags;
    request->correlation_id = mark->id;
    request->has_text_correlation = mark->text != NULL;
    return mark->text ? wk_request_set_text(request, &request->correlation_text, mark->text) : NULL;
}

wk_error *wk_job_make_request(wk_job *job)
{
    wk_run *run = job->run;
    const wk_step *step = &run->ensemble->graph.steps[job->step];
    WK_TRY(wk_request_new(wk_model_ref(run->stages[step->member].model), &job->request));
    job->request->is_step = true;
    job->request->submission.due = run->request->submission.due;
    WK_TRY(wk_request_inherit(job->request, run->request));
    const wk_sequence_mark *mark = mark_of_inputs(job, step->input_count);
    if (mark)
        WK_TRY(take_mark(job, mark));
    for (uint32_t i = 0; i < step->input_count; i++)
        if (job->inputs[i])
            WK_TRY(add_input(job, step->inputs[i].port, job->inputs[i]));
    return ask_for_outputs(job, step);
}

/* ---- A step's response ---- */

static uint32_t flag_named(const char *name)
{
    return strcmp(name, SEQUENCE_START) == 0 ? TRITONSERVER_REQUEST_FLAG_SEQUENCE_START
           : strcmp(name, SEQUENCE_END) == 0 ? TRITONSERVER_REQUEST_FLAG_SEQUENCE_END
                                             : 0;
}

/* A response that sets any of the three parameters starts from the job's id, and from no flags. */
static wk_error *read_mark(const wk_job *job, const wk_parameters *parameters,
                           wk_sequence_mark *mark, bool *is_set)
{
    *mark = job->mark ? *job->mark : wk_sequence_mark_of(job->run->request);
    mark->flags = 0;
    for (uint32_t i = 0; i < parameters->count; i++) {
        const wk_parameter *at = &parameters->items[i];
        uint32_t flag = flag_named(at->name);
        if (!flag && strcmp(at->name, SEQUENCE_ID) != 0)
            continue;
        *is_set = true;
        if (flag && at->type == TRITONSERVER_PARAMETER_BOOL) {
            mark->flags |= *(const bool *)at->value ? flag : 0;
        } else if (!flag && at->type == TRITONSERVER_PARAMETER_INT) {
            mark->id = *(const uint64_t *)at->value;
            mark->text = NULL;
        } else if (!flag && at->type == TRITONSERVER_PARAMETER_STRING) {
            mark->id = 0;
            mark->text = at->value;
        } else {
            return wk_errorf(WK_INVALID_ARG, "expected response parameter '%s' to be %s", at->name,
                             flag ? "a boolean" : "an integer or a string");
        }
    }
    return NULL;
}

static bool has_parameter(const wk_parameters *parameters, const char *name)
{
    for (uint32_t i = 0; i < parameters->count; i++)
        if (strcmp(parameters->items[i].name, name) == 0)
            return true;
    return false;
}

/* Of two with one name, the one that is there already stays. */
static wk_error *merge_parameters(wk_parameters *to, wk_arena *arena, const wk_parameters *from)
{
    for (uint32_t i = 0; i < from->count; i++) {
        const wk_parameter *at = &from->items[i];
        if (!has_parameter(to, at->name))
            WK_TRY(wk_parameters_add(to, arena, at->name, at->type, at->value));
    }
    return NULL;
}

static const wk_output *find_output(const wk_response *response, const char *name, uint32_t hint)
{
    for (uint32_t tried = 0, at = hint; tried < response->output_count; tried++, at++) {
        if (at >= response->output_count)
            at = 0;
        if (strcmp(response->outputs[at]->port->name, name) == 0)
            return response->outputs[at];
    }
    return NULL;
}

/* A member that no longer fits takes its ensemble out of service, but not from under a request.
 * Steps' inputs are validated anyway. output is NULL if the response leaves it out. */
static wk_error *check_wire(const wk_model *member, const wk_wire *wire, const wk_output *output)
{
    const wk_port *port = output ? output->port : wk_ports_find(&member->outputs, wire->port, 0);
    if (port && port->type == wire->type)
        return NULL;
    return wk_errorf(WK_UNAVAILABLE,
                     "model '%s' was reloaded, and no longer has the %s output '%s' that the "
                     "ensemble was loaded with",
                     member->info.name, wk_type_name(wire->type), wire->port);
}

wk_error *wk_job_read_response(const wk_job *job, const wk_response *response, wk_parcel **outputs)
{
    const wk_run *run = job->run;
    const wk_graph *graph = &run->ensemble->graph;
    const wk_step *step = &graph->steps[job->step];
    wk_sequence_mark own_mark;
    bool sets_mark = false;
    if (response->parameters.count)
        WK_TRY(read_mark(job, &response->parameters, &own_mark, &sets_mark));
    const wk_sequence_mark *mark = sets_mark ? &own_mark : job->mark;

    for (uint32_t i = 0; i < step->output_count; i++) {
        const wk_wire *wire = &step->outputs[i];
        if (!run->needs.tensors[wire->tensor])
            continue;
        const wk_output *output = find_output(response, wire->port, i);
        WK_TRY(check_wire(response->factory->model, wire, output));
        if (!output)
            continue;
        wk_parcel *parcel = outputs[i] = wk_parcel_of_output(output);
        if (parcel && mark)
            parcel->mark = wk_sequence_mark_copy(mark, &parcel->arena);
        if (!parcel || (mark && !parcel->mark))
            return wk_error_no_memory();
        if (graph->tensors[wire->tensor].is_output)
            WK_TRY(merge_parameters(&parcel->parameters, &parcel->arena, &response->parameters));
    }
    return NULL;
}

/* ---- The caller's response ---- */

static wk_error *add_output(wk_job *answer, wk_response *response, const wk_port *port,
                            const wk_parcel *parcel)
{
    bool batches = response->factory->model->info.max_batch_size > 0;
    wk_shape shape = wk_parcel_shape(parcel, port->inner, batches, &answer->arena);
    if (!shape.dims)
        return wk_error_no_memory();
    wk_output *output;
    WK_TRY(wk_response_add_output(response, port->name, parcel->type, shape.dims, shape.rank,
                                  &output));
    WK_TRY(wk_output_fill(output, parcel->buffers, parcel->buffer_count));
    return merge_parameters(&response->parameters, &response->arena, &parcel->parameters);
}

/* Triton's ensembles give all three, also outside a sequence. */
static wk_error *add_mark(wk_response *response, wk_sequence_mark mark)
{
    bool starts = mark.flags & TRITONSERVER_REQUEST_FLAG_SEQUENCE_START;
    bool ends = mark.flags & TRITONSERVER_REQUEST_FLAG_SEQUENCE_END;
    wk_parameters *all = &response->parameters;
    wk_arena *arena = &response->arena;
    WK_TRY(
        mark.text
            ? wk_parameters_add(all, arena, SEQUENCE_ID, TRITONSERVER_PARAMETER_STRING, mark.text)
            : wk_parameters_add(all, arena, SEQUENCE_ID, TRITONSERVER_PARAMETER_INT, &mark.id));
    WK_TRY(wk_parameters_add(all, arena, SEQUENCE_START, TRITONSERVER_PARAMETER_BOOL, &starts));
    return wk_parameters_add(all, arena, SEQUENCE_END, TRITONSERVER_PARAMETER_BOOL, &ends);
}

static wk_error *fill_answer(wk_job *answer, wk_response *response)
{
    const wk_run *run = answer->run;
    const wk_ports *ports = &run->ensemble->model->outputs;
    const wk_sequence_mark *mark = mark_of_inputs(answer, ports->count);
    WK_TRY(add_mark(response, mark ? *mark : wk_sequence_mark_of(run->request)));
    for (uint32_t i = 0; i < ports->count; i++) {
        if (answer->inputs[i])
            WK_TRY(add_output(answer, response, &ports->items[i], answer->inputs[i]));
        else if (run->needs.outputs[i])
            WK_LOG_VERBOSE("Composing models did not output tensor %s", ports->items[i].name);
    }
    return NULL;
}

wk_error *wk_job_make_answer(wk_job *answer, wk_response **out)
{
    WK_TRY(wk_response_new(answer->run->request->factory, out));
    wk_error *err = fill_answer(answer, *out);
    if (err) {
        wk_response_free(*out);
        *out = NULL;
    }
    return err;
}
