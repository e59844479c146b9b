/* spans_test.c: the spans of a backend that nests its activities badly, and the bounds of records.
 */
#include "support.h"
#include "trace/otlp.h"

/* Each word is an activity of one request, at the times 1, 2 and so on. */
static wk_record *record_of(const char *words)
{
    wk_record *record = wk_record_new();
    record->has_timestamps = true;
    record->end_ns = 99;
    wk_record_add(record, &(wk_event){.kind = WK_EVENT_REQUEST,
                                      .trace_id = 1,
                                      .name = "REQUEST_START",
                                      .request = {.model = "m", .id = "\xff"}});
    uint64_t time_ns = 0;
    for (wk_str rest = wk_str_of(words); rest.len;)
        wk_record_add(record,
                      &(wk_event){.kind = WK_EVENT_ACTIVITY,
                                  .trace_id = 1,
                                  .name = wk_arena_text(&record->arena, wk_str_cut(&rest, ' ')),
                                  .time_ns = ++time_ns});
    return record;
}

/* Each span below the root is PARENT/NAME, its times, and its number of events. */
static void expect_spans(const char *words, const char *expected)
{
    wk_record *record = record_of(words);
    wk_arena arena = {0};
    wk_buf text = {0};
    for (const wk_span *span = wk_spans_build(record, &arena)->next; span; span = span->next) {
        int events = 0;
        for (const wk_span_event *at = span->events; at; at = at->next)
            events++;
        wk_buf_addf(&text, "%.*s/%.*s %d-%d %d; ", WK_STR_ARG(span->parent->name),
                    WK_STR_ARG(span->name), (int)span->start_ns, (int)span->end_ns, events);
    }
    assert_string_equal(wk_buf_text(&text), expected);
    wk_buf_fini(&text);
    wk_arena_fini(&arena);
    wk_record_free(record);
}

static void an_end_closes_only_its_own_span(void **state)
{
    (void)state;
    expect_spans("A_START B_START A_END x B_END y REQUEST_END",
                 "InferRequest/m 0-7 3; m/A 1-3 2; A/B 2-5 3; ");
    expect_spans("A_END m_END _START REQUEST_END late", "InferRequest/m 0-4 6; ");
    expect_spans("A_START REQUEST_END", "InferRequest/m 0-2 2; m/A 1-2 1; ");
    expect_spans("REQUEST_END A_START", "InferRequest/m 0-1 2; m/A 2-99 1; ");
}

static void bytes_that_are_not_utf8_are_replaced(void **state)
{
    (void)state;
    wk_record *record = record_of("");
    wk_arena arena = {0};
    wk_buf out = {0};
    wk_otlp_add_span(&out, wk_spans_build(record, &arena)->next, &record->context, 0);
    const wk_str value = WK_STR("triton.request_id\x12\x05\x0a\x03\xef\xbf\xbd");
    assert_non_null(memmem(out.ptr, out.len, value.ptr, value.len));
    wk_buf_fini(&out);
    wk_arena_fini(&arena);
    wk_record_free(record);
}

static void records_are_bounded_and_tensors_leave_room(void **state)
{
    (void)state;
    const wk_event mark = {.kind = WK_EVENT_MARK, .name = "x"};
    wk_record *record = wk_record_new();
    for (uint64_t number = 1; number <= WK_RECORD_MAX_EVENTS; number++)
        assert_int_equal(wk_record_add(record, &mark), number);
    assert_int_equal(wk_record_add(record, &mark), 0);
    wk_record_free(record);

    const size_t size = WK_RECORD_MAX_BYTES / 2;
    char *zeros = calloc(size, 1);
    const wk_event tensor = {
        .kind = WK_EVENT_TENSOR, .name = "t", .tensor = {.name = "x", .data = {zeros, size}}};
    wk_record *records[8];
    for (size_t i = 0; i < WK_COUNT_OF(records); i++) {
        records[i] = wk_record_new();
        assert_int_equal(wk_record_add(records[i], &tensor), i < 6);
        assert_int_equal(wk_record_add(records[i], &tensor), 0);
        assert_true(wk_record_add(records[i], &mark));
    }
    wk_record_free(records[0]);
    assert_true(wk_record_add(records[7], &tensor));
    for (size_t i = 1; i < WK_COUNT_OF(records); i++)
        wk_record_free(records[i]);
    free(zeros);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_end_closes_only_its_own_span),
        cmocka_unit_test(bytes_that_are_not_utf8_are_replaced),
        cmocka_unit_test(records_are_bounded_and_tensors_leave_room),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
