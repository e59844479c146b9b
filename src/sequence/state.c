/* state.c: a state's buffers take turns as input and as output, so a sequence whose states keep
 * their sizes allocates only in its first two requests, and nothing is copied. */
#include "sequence/state.h"

#include "model/model.h"
#include "sequence/controls.h"

typedef struct {
    wk_buf dims; /* of int64_t */
    void *data;  /* NULL if there is no value */
    size_t size;
    size_t capacity;
} value;

struct TRITONBACKEND_State {
    const wk_state_form *form;
    value input; /* without data, the form's first value stands in */
    value next;  /* replaces input before the next request */
    value draft; /* the backend describes and fills it */
    bool has_buffer;
    wk_memory memory;
};

struct wk_states {
    uint32_t count;
    wk_state items[];
};

static wk_shape shape_of(const value *held)
{
    return (wk_shape){(const int64_t *)(const void *)held->dims.ptr,
                      (uint32_t)(held->dims.len / sizeof(int64_t))};
}

static wk_error *set_shape(value *held, wk_shape shape)
{
    wk_buf *dims = &held->dims;
    size_t size = shape.rank * sizeof(int64_t);
    dims->len = 0;
    wk_buf_add(dims, shape.dims, size);
    if (dims->len == size)
        return NULL;
    wk_buf_fini(dims);
    return wk_error_no_memory();
}

static void swap(value *a, value *b)
{
    value was_a = *a;
    *a = *b;
    *b = was_a;
}

static void drop_data(value *held)
{
    free(held->data);
    *held = (value){.dims = held->dims};
}

static void value_fini(value *held)
{
    free(held->data);
    wk_buf_fini(&held->dims);
}

/* Zeroed, so that a backend that leaves a part unwritten shows no other request's bytes. */
static wk_error *allocate(const wk_state *state, value *held, size_t capacity)
{
    drop_data(held);
    held->data = wk_zalloc(WK_MAX(capacity, (size_t)1));
    if (!held->data)
        return wk_errorf(WK_UNAVAILABLE, "out of memory for the %zu bytes of state '%s'", capacity,
                         state->form->output_name);
    held->capacity = capacity;
    return NULL;
}

wk_states *wk_states_new(const wk_state_forms *forms)
{
    wk_states *states = wk_zalloc(sizeof *states + forms->count * sizeof(wk_state));
    if (!states)
        return NULL;
    states->count = forms->count;
    for (uint32_t i = 0; i < forms->count; i++)
        states->items[i].form = &forms->items[i];
    return states;
}

void wk_states_free(wk_states *states)
{
    for (uint32_t i = 0; states && i < states->count; i++) {
        value_fini(&states->items[i].input);
        value_fini(&states->items[i].next);
        value_fini(&states->items[i].draft);
    }
    free(states);
}

/* A backend that writes in place must not do so in the value that all sequences start from. */
static wk_error *copy_first_value(wk_state *state)
{
    const wk_state_form *form = state->form;
    WK_TRY(set_shape(&state->input, form->first_shape));
    WK_TRY(allocate(state, &state->input, form->first_size));
    memcpy(state->input.data, form->first_data, form->first_size);
    state->input.size = form->first_size;
    return NULL;
}

static wk_error *lend(wk_state *state, wk_request *request)
{
    const wk_state_form *form = state->form;
    if (state->next.data) {
        swap(&state->input, &state->next);
        if (!state->draft.data && !form->is_in_place)
            swap(&state->draft, &state->next);
        drop_data(&state->next);
    }
    state->has_buffer = false;
    if (!state->input.data && form->is_in_place)
        WK_TRY(copy_first_value(state));
    if (wk_request_has_own_input(request, form->port.name))
        return NULL;

    const value *held = &state->input;
    wk_shape shape = held->data ? shape_of(held) : form->first_shape;
    wk_input *input;
    WK_TRY(wk_request_add_own_input(request, &form->port, shape.dims, shape.rank, &input));
    return wk_input_append(input, held->data ? held->data : form->first_data,
                           (wk_memory){.size = held->data ? held->size : form->first_size});
}

wk_error *wk_states_lend(wk_states *states, wk_request *request)
{
    request->submission.states = states;
    for (uint32_t i = 0; i < states->count; i++)
        WK_TRY(lend(&states->items[i], request));
    return NULL;
}

wk_error *wk_state_begin(wk_request *request, const char *output_name, wk_type type,
                         const int64_t *dims, uint32_t rank, wk_state **out)
{
    const char *model = request->model->info.name;
    wk_states *states = request->submission.states;
    *out = NULL;
    if (!states)
        return wk_errorf(WK_INVALID_ARG,
                         "unable to add state '%s'. State configuration is missing for model '%s'.",
                         output_name, model);
    wk_state *state = states->items;
    while (state < states->items + states->count &&
           strcmp(state->form->output_name, output_name) != 0)
        state++;
    if (state == states->items + states->count)
        return wk_errorf(WK_INVALID_ARG,
                         "state '%s' is not a valid state name. Expected the output_name of a "
                         "state of model '%s'",
                         output_name, model);
    if (type != state->form->port.type)
        return wk_errorf(WK_INVALID_ARG, "state '%s' of model '%s' was given as %s; expected %s",
                         output_name, model, wk_type_name(type),
                         wk_type_name(state->form->port.type));
    uint64_t elements;
    if (!wk_shape_elements(dims, rank, &elements))
        return wk_errorf(WK_INVALID_ARG, "state '%s' of model '%s' cannot have the shape %s",
                         output_name, model, wk_shape_text(dims, rank).text);
    WK_TRY(set_shape(&state->draft, (wk_shape){dims, rank}));
    *out = state;
    return NULL;
}

/* The buffer is the input's for as long as that has the room, and no update is needed. */
static wk_error *buffer_in_place(wk_state *state, size_t size, value **out)
{
    bool is_growable = state->form->is_growable;
    value *latest = state->next.data ? &state->next : &state->input;
    if (size > latest->capacity) {
        size_t capacity = is_growable ? WK_MAX(size, latest->capacity * 2) : size;
        value grown = {0};
        WK_TRY(allocate(state, &grown, capacity));
        if (is_growable)
            memcpy(grown.data, latest->data, latest->size);
        value_fini(&state->next);
        state->next = grown;
        latest = &state->next;
    }
    *out = latest;
    return set_shape(latest, shape_of(&state->draft));
}

wk_error *wk_state_buffer(wk_state *state, size_t size, void **out)
{
    value *held = &state->draft;
    *out = NULL;
    if (state->form->is_in_place) {
        WK_TRY(buffer_in_place(state, size, &held));
    } else if (!held->data || size > held->capacity || size < held->capacity / 4) {
        /* A state that has grown is likely to grow on, as a cache of past steps does. */
        bool has_grown = held->data && size > held->capacity && size <= PTRDIFF_MAX / 2;
        WK_TRY(allocate(state, held, has_grown ? size + size / 2 : size));
    }
    held->size = state->memory.size = size;
    state->has_buffer = true;
    *out = held->data;
    return NULL;
}

static bool fills_its_shape(wk_type type, const value *held)
{
    wk_shape shape = shape_of(held);
    if (type == WK_TYPE_BYTES)
        return wk_holds_strings((wk_str){held->data, held->size}, shape);
    size_t size;
    return wk_zeros_size(type, shape.dims, shape.rank, &size) && size == held->size;
}

wk_error *wk_state_update(wk_state *state)
{
    const wk_state_form *form = state->form;
    if (form->is_in_place)
        return NULL;
    void *empty;
    if (!state->has_buffer)
        WK_TRY(wk_state_buffer(state, 0, &empty));
    /* The next request's backend will read as far as the shape says. */
    if (!fills_its_shape(form->port.type, &state->draft)) {
        wk_shape shape = shape_of(&state->draft);
        return wk_errorf(WK_INVALID_ARG,
                         "state '%s' keeps its value: the %zu bytes of its buffer are not %s of "
                         "shape %s",
                         form->output_name, state->draft.size, wk_type_name(form->port.type),
                         wk_shape_text(shape.dims, shape.rank).text);
    }
    swap(&state->next, &state->draft);
    state->has_buffer = false;
    return NULL;
}

wk_memory *wk_state_memory(wk_state *state)
{
    return &state->memory;
}
