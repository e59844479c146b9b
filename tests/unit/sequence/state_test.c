/* state_test.c: one sequence's state from request to request, as a backend drives it. */
#include "model/bare.h"

#include "sequence/state.h"

#define MODEL(type, more)                                                                          \
    "input { name: 'x' data_type: TYPE_INT8 dims: 1 } "                                            \
    "output { name: 'y' data_type: TYPE_INT8 dims: 1 } sequence_batching { state { "               \
    "input_name: 'in' output_name: 'out' dims: -1 data_type: TYPE_" type " " more " } }"
#define IN_PLACE "use_same_buffer_for_input_output: true "

static wk_state_forms forms;
static wk_states *states;
static wk_request *request;

static void begin(const char *config)
{
    wk_model *model = bare_model(config);
    forms = (wk_state_forms){0};
    assert_ok(wk_state_forms_read(&forms, model));
    states = wk_states_new(&forms);
    request = bare_request(model);
    assert_ok(wk_states_lend(states, request));
}

static int end(void **state)
{
    (void)state;
    wk_request_free(request);
    wk_states_free(states);
    wk_state_forms_fini(&forms);
    return 0;
}

static void next_request(void)
{
    wk_request_drop_own_inputs(request);
    assert_ok(wk_states_lend(states, request));
}

static void expect_input(const char *bytes, size_t size)
{
    const wk_input *input = request->inputs[0];
    assert_string_equal(input->name, "in");
    assert_int_equal(input->byte_size, size);
    assert_int_equal(input->inner_dims[0], size);
    if (size)
        assert_memory_equal(input->buffers[0].data, bytes, size);
}

static wk_state *open_state(int64_t length, size_t size, void **buffer)
{
    wk_state *state;
    assert_ok(wk_state_begin(request, "out", forms.items->port.type, &length, 1, &state));
    assert_ok(wk_state_buffer(state, size, buffer));
    assert_int_equal(wk_state_memory(state)->size, size);
    return state;
}

static wk_state *write_text(const char *text)
{
    void *buffer;
    wk_state *state = open_state((int64_t)strlen(text), strlen(text), &buffer);
    memcpy(buffer, text, strlen(text));
    return state;
}

static void only_an_update_reaches_the_next_request(void **state)
{
    (void)state;
    begin(MODEL("INT8", ""));
    expect_input("\0", 1);
    assert_ok(wk_state_update(write_text("one")));
    next_request();
    write_text("lost");
    next_request();
    expect_input("one", 3);

    assert_ok(wk_state_update(write_text("two")));
    assert_ok(wk_state_update(write_text("three")));
    write_text("lost too");
    expect_input("one", 3);
    next_request();
    expect_input("three", 5);
    assert_ok(wk_state_update(write_text("")));
    next_request();
    expect_input("", 0);
}

static void a_steady_state_allocates_nothing(void **state)
{
    (void)state;
    begin(MODEL("INT8", ""));
    size_t before = 0;
    for (int i = 0; i < 10; i++) {
        if (i == 4)
            before = allocation_count();
        assert_ok(wk_state_update(write_text("same")));
        next_request();
    }
    if (POOLS_RECYCLE)
        assert_int_equal(allocation_count(), before);
    expect_input("same", 4);
}

static void one_buffer_is_written_in_place_and_never_the_first_value(void **state)
{
    (void)state;
    begin(MODEL("INT8", IN_PLACE));
    write_text("a");
    expect_input("a", 1);
    assert_int_equal(*(const char *)forms.items->first_data, 0);
    write_text("longer");
    expect_input("a", 1);
    next_request();
    expect_input("longer", 6);
}

static void growable_memory_keeps_its_contents(void **state)
{
    (void)state;
    begin(MODEL("INT8", IN_PLACE "use_growable_memory: true"));
    static const char word[] = "periwinkle";
    for (size_t size = 1; size < sizeof word; size++) {
        void *buffer;
        open_state((int64_t)size, size, &buffer);
        ((char *)buffer)[size - 1] = word[size - 1];
        next_request();
        expect_input(word, size);
    }
}

static void refuses_what_the_next_request_could_not_read(void **state)
{
    (void)state;
    begin(MODEL("STRING", ""));
    wk_state *made;
    void *buffer;
    const int64_t one = 1;
    assert_error(wk_state_begin(request, "in", WK_TYPE_BYTES, &one, 1, &made), WK_INVALID_ARG,
                 "state 'in' is not a valid state name");
    assert_error(wk_state_begin(request, "out", WK_TYPE_INT8, &one, 1, &made), WK_INVALID_ARG,
                 "was given as INT8; expected BYTES");
    assert_error(wk_state_begin(request, "out", WK_TYPE_BYTES, &(int64_t){-1}, 1, &made),
                 WK_INVALID_ARG, "cannot have the shape [-1]");
    assert_error(wk_state_update(open_state(2, 4, &buffer)), WK_INVALID_ARG,
                 "the 4 bytes of its buffer are not BYTES of shape [2]");
    next_request();
    assert_int_equal(request->inputs[0]->inner_dims[0], 1);

    request->submission.states = NULL;
    assert_error(wk_state_begin(request, "out", WK_TYPE_BYTES, &one, 1, &made), WK_INVALID_ARG,
                 "State configuration is missing for model 'm.b'");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_teardown(only_an_update_reaches_the_next_request, end),
        cmocka_unit_test_teardown(a_steady_state_allocates_nothing, end),
        cmocka_unit_test_teardown(one_buffer_is_written_in_place_and_never_the_first_value, end),
        cmocka_unit_test_teardown(growable_memory_keeps_its_contents, end),
        cmocka_unit_test_teardown(refuses_what_the_next_request_could_not_read, end),
    };
    return cmocka_run_group_tests(tests, bare_setup, bare_teardown);
}
