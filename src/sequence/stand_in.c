/* stand_in.c: see stand_in.h. */
#include "sequence/stand_in.h"

#include "model/model.h"

static void drop_response(wk_response *response, uint32_t flags, void *data)
{
    (void)flags, (void)data;
    if (response)
        wk_response_free(response);
}

static wk_error *release_states(wk_request *request, uint32_t flags)
{
    /* A stand-in runs once. Its backend expects to send the final response later, so we do. */
    if (flags & TRITONSERVER_REQUEST_RELEASE_RESCHEDULE) {
        wk_factory_send(request->factory, NULL, TRITONSERVER_RESPONSE_COMPLETE_FINAL);
        request->factory->receiver.complete = drop_response;
    }
    wk_states_free(request->submission.states);
    wk_request_hand_back(request);
    return NULL;
}

static wk_error *add_controls_and_states(const wk_controls *controls, const wk_state_forms *forms,
                                         wk_request *request)
{
    WK_TRY(wk_controls_add(controls, request));
    wk_states *states = forms->count ? wk_states_new(forms) : NULL;
    if (forms->count && !states)
        return wk_error_no_memory();
    wk_error *err = states ? wk_states_lend(states, request) : NULL;
    if (err) {
        wk_states_free(states);
        request->submission.states = NULL;
        return err;
    }
    request->submission.on_release = release_states;
    return NULL;
}

static void free_filler(wk_request *request, uint32_t flags, void *data)
{
    (void)flags, (void)data;
    wk_request_free(request);
}

static wk_error *add_zeros(wk_request *filler, const wk_input *like)
{
    wk_input *input;
    WK_TRY(
        wk_request_add_own_input(filler, like->port, like->inner_dims, like->inner_rank, &input));
    size_t size = 0;
    const void *zeros = wk_zeros_size(input->type, input->dims, input->rank, &size)
                            ? wk_arena_array(&filler->arena, size, 1)
                            : NULL;
    return zeros ? wk_input_append(input, zeros, (wk_memory){.size = size}) : wk_error_no_memory();
}

static wk_error *fill(wk_request *filler, const wk_controls *controls, const wk_state_forms *forms,
                      const wk_request *neighbour)
{
    filler->is_filler = filler->is_uncounted = true;
    filler->batch_size = neighbour->batch_size;
    filler->receiver = (wk_receiver){.allocator = &wk_heap_allocator, .complete = drop_response};
    filler->release = free_filler;
    WK_TRY(wk_request_begin(filler));
    filler->factory->has_responded = true; /* keeps it out of the first-response histogram */
    for (uint32_t i = 0; i < neighbour->input_count; i++)
        if (!wk_controls_have(controls, neighbour->inputs[i]->port->name))
            WK_TRY(add_zeros(filler, neighbour->inputs[i]));
    return add_controls_and_states(controls, forms, filler);
}

wk_error *wk_filler_new(const wk_controls *controls, const wk_state_forms *forms,
                        const wk_request *neighbour, wk_request **out)
{
    WK_TRY(wk_request_new(wk_model_ref(neighbour->model), out));
    wk_error *err = fill(*out, controls, forms, neighbour);
    if (err) {
        wk_request_free(*out);
        *out = NULL;
    }
    return err;
}

wk_error *wk_warm_up_complete(const wk_controls *controls, const wk_state_forms *forms,
                              wk_request *request)
{
    request->flags =
        TRITONSERVER_REQUEST_FLAG_SEQUENCE_START | TRITONSERVER_REQUEST_FLAG_SEQUENCE_END;
    return add_controls_and_states(controls, forms, request);
}
