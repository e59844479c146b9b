/* batch_test.c: gathering and scattering, with an engine whose output is its input. */
#include "support.h"

#include "fake_host.h"
#include "kit/batch.h"

#define LARGE_ROW 512 /* INT32s: above WK_IN_PLACE_BYTES */

typedef TRITONBACKEND_Request request;

typedef struct {
    wk_signature signature;
    wk_batch *batch;
    TRITONBACKEND_ModelInstance instance;
    int runs;
    int finishes;
    const void *read;
    const void *written;
} fixture;

static wk_error *copy_through(void *engine, const wk_tensor *inputs, wk_tensor *outputs)
{
    fixture *f = engine;
    assert_int_equal(f->runs++, f->finishes);
    if (outputs->placed) {
        assert_int_equal(outputs->size, inputs->size);
        memcpy(outputs->data, inputs->data, inputs->size);
    } else {
        *outputs = *inputs;
    }
    f->read = inputs->data;
    f->written = outputs->data;
    return NULL;
}

static void count_finish(void *engine)
{
    ((fixture *)engine)->finishes++;
}

static const wk_engine_calls calls = {.run = copy_through, .finish = count_finish};

static json_t *config_of(const char *type, int columns)
{
    return json_pack("{s:i, s:[{s:s, s:s, s:[i]}], s:[{s:s, s:s, s:[i]}]}", "max_batch_size", 8,
                     "input", "name", "x", "data_type", type, "dims", columns, "output", "name",
                     "y", "data_type", type, "dims", columns);
}

static void begin(fixture *f, const char *type, int columns)
{
    *f = (fixture){0};
    json_t *config = config_of(type, columns);
    assert_ok(wk_signature_init(&f->signature, "m", config));
    json_decref(config);
    f->signature.outputs->foreseen = columns > 0;
    assert_ok(wk_batch_new(&f->instance, &f->signature, &calls, f, &f->batch));
}

static void end(fixture *f)
{
    assert_int_equal(f->runs, f->finishes);
    wk_batch_free(f->batch);
    wk_signature_fini(&f->signature);
}

static request numbers(const void *data, int64_t rows, int64_t columns)
{
    return (request){.input = {.type = TRITONSERVER_TYPE_INT32,
                               .shape = {rows, columns},
                               .buffers = {{data, (size_t)(rows * columns) * sizeof(int32_t)}}}};
}

static request strings(int64_t columns, wk_str first, wk_str second)
{
    return (request){.input = {.type = TRITONSERVER_TYPE_BYTES,
                               .shape = {1, columns},
                               .buffers = {first, second}}};
}

static wk_error *try_execute(fixture *f, request *requests, size_t count)
{
    request *pointers[8];
    for (size_t i = 0; i < count; i++)
        pointers[i] = &requests[i];
    wk_error *err = wk_batch_execute(f->batch, pointers, count);
    for (size_t i = 0; i < count; i++) {
        assert_int_equal(requests[i].releases, !err);
        assert_int_equal(requests[i].open_responses, 0);
    }
    return err;
}

static void expect_echo(const request *r)
{
    assert_string_equal(r->error, "");
    assert_int_equal(r->output_rows, r->input.shape[0]);
    size_t at = 0;
    for (size_t i = 0; i < WK_COUNT_OF(r->input.buffers); i++) {
        wk_str buffer = r->input.buffers[i];
        assert_true(wk_str_eq(buffer, (wk_str){r->output + r->output_offset + at, buffer.len}));
        at += buffer.len;
    }
    assert_int_equal(r->output_size, at);
}

static void expect_error(const request *r, const char *part)
{
    if (!strstr(r->error, part))
        fail_msg("expected an error with \"%s\", got \"%s\"", part, r->error);
}

static const int32_t values[] = {1, 2, 3, 4, 5, 6, 7, 8};

static void a_faulty_request_fails_alone(void **state)
{
    (void)state;
    for (int columns = -1; columns <= 2; columns += 3) {
        fixture f;
        begin(&f, "TYPE_INT32", columns);
        request r[8];
        for (size_t i = 0; i < WK_COUNT_OF(r); i++)
            r[i] = numbers(values + i % 5, i == 7 ? 2 : 1, 2);
        r[0].cancelled = true;
        r[2].input.buffers[0].len--;
        r[3].refuses_buffer = true;
        r[4].input.memory = TRITONSERVER_MEMORY_GPU;
        r[5].input.type = TRITONSERVER_TYPE_FP32;
        r[6].input.shape[1] = INT64_MAX;
        assert_ok(try_execute(&f, r, WK_COUNT_OF(r)));
        expect_error(&r[0], "cancelled");
        expect_echo(&r[1]);
        expect_error(&r[2], "Expected 2 elements of 4 bytes, got 7 bytes");
        expect_error(&r[3], "no buffer");
        expect_error(&r[4], "GPU memory");
        expect_error(&r[5], "input 'x' is FP32 [1,2], expected INT32");
        expect_error(&r[6], "byte size mismatch");
        expect_echo(&r[7]);
        assert_int_equal(f.runs, 1);
        assert_int_equal(f.instance.rows, 4);
        end(&f);
    }
}

static void malformed_strings_fail_alone(void **state)
{
    (void)state;
    fixture f;
    begin(&f, "TYPE_STRING", -1);
    request r[] = {
        strings(2, WK_STR("\2\0"), WK_STR("\0\0hi\0\0\0\0")),
        strings(2, WK_STR("\1\0\0\0x\7\0\0\0short"), (wk_str){0}),
        strings(2, WK_STR("\1\0\0\0x"), (wk_str){0}),
        strings(2, WK_STR("\0\0\0\0\3\0\0\0x\0z"), (wk_str){0}),
    };
    assert_ok(try_execute(&f, r, WK_COUNT_OF(r)));
    expect_echo(&r[0]);
    expect_error(&r[1], "incomplete string data for inference input 'x'");
    expect_error(&r[2], "expected 2 strings for inference input 'x', got 1");
    expect_echo(&r[3]);
    assert_int_equal(f.runs, 1);
    end(&f);
}

static void requests_that_cannot_be_joined_run_apart(void **state)
{
    (void)state;
    fixture f;
    begin(&f, "TYPE_INT32", -1);
    request r[] = {numbers(values, 1, 2), numbers(values, 2, 2), numbers(values, 1, 0),
                   numbers(values, 5, 1), numbers(values, 5, 1)};
    r[2].input.buffers[0].ptr = NULL;
    assert_ok(try_execute(&f, r, WK_COUNT_OF(r)));
    for (size_t i = 0; i < WK_COUNT_OF(r); i++)
        expect_echo(&r[i]);
    assert_int_equal(f.runs, 4);
    end(&f);
}

static void a_lone_request_is_served_in_place_if_aligned_and_whole(void **state)
{
    (void)state;
    fixture f;
    begin(&f, "TYPE_INT32", LARGE_ROW);
    _Alignas(4) char data[LARGE_ROW * 4 + 4];
    for (size_t i = 0; i < sizeof data; i++)
        data[i] = (char)(i % 101);
    for (size_t offset = 0; offset <= 4; offset++) {
        request r = numbers(data + offset, 1, LARGE_ROW);
        r.output_offset = offset;
        assert_ok(try_execute(&f, &r, 1));
        expect_echo(&r);
        assert_int_equal(f.read == data + offset, offset % 4 == 0);
        assert_int_equal(f.written == r.output + offset, offset % 4 == 0);
    }
    request r = numbers(data, 1, LARGE_ROW);
    r.input.buffers[1] = (wk_str){data + 1, r.input.buffers[0].len - 3};
    r.input.buffers[0].len = 3;
    assert_ok(try_execute(&f, &r, 1));
    expect_echo(&r);
    end(&f);
}

static void nothing_runs_if_no_output_is_wanted(void **state)
{
    (void)state;
    fixture f;
    begin(&f, "TYPE_INT32", 2);
    request r = numbers(values, 1, 2);
    r.wants_nothing = true;
    assert_ok(try_execute(&f, &r, 1));
    assert_string_equal(r.error, "");
    assert_int_equal(f.runs, 0);
    end(&f);
}

static void without_responses_the_requests_stay_the_servers(void **state)
{
    (void)state;
    fixture f;
    begin(&f, "TYPE_INT32", 2);
    request r[] = {numbers(values, 1, 2), numbers(values, 1, 2)};
    r[1].refuses_response = true;
    assert_error(try_execute(&f, r, 2), WK_UNAVAILABLE, "no response");
    end(&f);
}

/* Whether an execution that follows an equal one allocates. */
static bool allocates_again(size_t row_bytes)
{
    fixture f;
    begin(&f, "TYPE_INT32", -1);
    void *zeros = calloc(1, row_bytes);
    bool allocated = false;
    for (int round = 0; round < 2; round++) {
        request r[] = {numbers(zeros, 1, (int64_t)row_bytes / 4),
                       numbers(zeros, 1, (int64_t)row_bytes / 4)};
        r[0].wants_nothing = r[1].wants_nothing = row_bytes > FAKE_MAX_BYTES;
        if (round)
            fail_allocation(0);
        assert_ok(try_execute(&f, r, 2));
        allocated = allocation_failed();
    }
    free(zeros);
    end(&f);
    return allocated;
}

static void scratch_is_kept_unless_it_is_large(void **state)
{
    (void)state;
    assert_false(allocates_again(64));
    assert_false(allocates_again(WK_SCRATCH_KEPT_BYTES / 4));
    assert_true(allocates_again(WK_SCRATCH_KEPT_BYTES));
}

static void every_allocation_may_fail(void **state)
{
    (void)state;
    json_t *config = config_of("TYPE_INT32", 2);
    for (size_t index = 0, failed = 1; failed; index++) {
        fixture f = {0};
        request r[] = {numbers(values, 1, 2), numbers(values + 2, 2, 2)};
        fail_allocation(index);
        wk_error *err = wk_signature_init(&f.signature, "m", config);
        if (!err) {
            f.signature.outputs->foreseen = true;
            err = wk_batch_new(&f.instance, &f.signature, &calls, &f, &f.batch);
        }
        if (!err)
            err = try_execute(&f, r, 2);
        failed = allocation_failed();
        for (size_t i = 0; !err && i < WK_COUNT_OF(r); i++)
            expect_echo(&r[i]); /* without memory for the batch, each has run alone */
        if (err)
            assert_error(err, WK_UNAVAILABLE, "out of memory");
        end(&f);
    }
    json_decref(config);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_faulty_request_fails_alone),
        cmocka_unit_test(malformed_strings_fail_alone),
        cmocka_unit_test(requests_that_cannot_be_joined_run_apart),
        cmocka_unit_test(a_lone_request_is_served_in_place_if_aligned_and_whole),
        cmocka_unit_test(nothing_runs_if_no_output_is_wanted),
        cmocka_unit_test(without_responses_the_requests_stay_the_servers),
        cmocka_unit_test(scratch_is_kept_unless_it_is_large),
        cmocka_unit_test(every_allocation_may_fail),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
