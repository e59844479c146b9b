/* context_test.c: the headers traceparent and tracestate. */
#include "support.h"
#include "trace/context.h"

#define TRACE "4bf92f3577b34da6a3ce929d0e0e4736"
#define SPAN "00f067aa0ba902b7"
#define VALID "00-" TRACE "-" SPAN "-01"

static void only_a_well_formed_parent_counts(void **state)
{
    (void)state;
    static const struct {
        const char *text;
        bool is_valid;
    } cases[] = {
        {VALID, true},
        {"00-" TRACE "-" SPAN "-00", true},
        {"01-" TRACE "-" SPAN "-01-later", true},
        {"01-" TRACE "-" SPAN "-01later", false},
        {VALID "-later", false},
        {"ff-" TRACE "-" SPAN "-01", false},
        {"00-00000000000000000000000000000000-" SPAN "-01", false},
        {"00-" TRACE "-0000000000000000-01", false},
        {"00-" TRACE "-" SPAN "-0", false},
        {"", false},
    };
    for (size_t i = 0; i < WK_COUNT_OF(cases); i++) {
        wk_trace_context context = {0};
        assert_int_equal(wk_trace_context_read(&context, wk_str_of(cases[i].text), (wk_str){0}),
                         cases[i].is_valid);
        assert_int_equal(context.has_parent, cases[i].is_valid);
    }
    for (size_t i = 0; i < strlen(VALID); i++) {
        char spoilt[] = VALID;
        spoilt[i] = 'g';
        assert_false(wk_trace_context_read(&(wk_trace_context){0}, wk_str_of(spoilt), (wk_str){0}));
    }
}

static void expect_state(const char *given, const char *kept)
{
    wk_trace_context context = {0};
    assert_true(wk_trace_context_read(&context, WK_STR(VALID), wk_str_of(given)));
    assert_string_equal(context.state, kept);
}

static void a_bad_state_is_left_out(void **state)
{
    (void)state;
    expect_state(" a=1 ,, t@v=x y", "a=1,t@v=x y");
    expect_state("a=1,b", "");
    expect_state("A=1", "");
    expect_state("a=1\r\nb", "");
    expect_state("a=\xc3\xa9", "");

    char longest[WK_TRACESTATE_MAX + 2] = "a=1,b=";
    memset(longest + 6, 'x', WK_TRACESTATE_MAX - 6);
    expect_state(longest, longest);
    longest[WK_TRACESTATE_MAX] = 'x';
    expect_state(longest, "");
}

static void new_traces_differ(void **state)
{
    (void)state;
    wk_trace_context a = {0}, b = {0};
    wk_trace_context_complete(&a);
    wk_trace_context_complete(&b);
    assert_memory_not_equal(a.trace_id, b.trace_id, sizeof a.trace_id);
    assert_memory_not_equal(wk_trace_context_span(&a, 0).bytes, wk_trace_context_span(&a, 1).bytes,
                            8);
    assert_memory_not_equal(wk_trace_context_span(&a, 0).bytes, wk_trace_context_span(&b, 0).bytes,
                            8);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_a_well_formed_parent_counts),
        cmocka_unit_test(a_bad_state_is_left_out),
        cmocka_unit_test(new_traces_differ),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
