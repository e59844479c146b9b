/* record_test.c: what a worker writes is read within its bounds, whatever it is; and both sides
 * have the same numbers. */
#include "support.h"

#include "base/file.h"
#include "python/host/record.h"

#include <sys/socket.h>
#include <unistd.h>

typedef struct {
    wk_py_line line;
    int far_socket;
} fixture;

static int set_up(void **state)
{
    fixture *self = *state = wk_zalloc(sizeof *self);
    assert_ok(wk_py_line_init(&self->line, &self->far_socket));
    return 0;
}

static int tear_down(void **state)
{
    fixture *self = *state;
    wk_py_line_fini(&self->line);
    close(self->far_socket);
    free(self);
    return 0;
}

/* As a worker does, for what lies in the memory. `size` is that of the bell, which should be 16. */
static bool hear(fixture *self, uint32_t kind, uint64_t length, size_t size, wk_py_message *message)
{
    uint64_t bell[3] = {(uint64_t)1 << 32 | kind, length};
    assert_int_equal(send(self->far_socket, bell, size, 0), size);
    self->line.is_garbled = false;
    return wk_py_line_receive(&self->line, message);
}

static wk_str written(fixture *self)
{
    wk_py_message message;
    assert_ok(wk_py_line_check(&self->line));
    assert_true(hear(self, WK_PY_DONE, self->line.length, 16, &message));
    return message.records;
}

static wk_str sample(fixture *self)
{
    wk_py_record record = {.id = 7,
                           .flags = WK_PY_IS_FINAL,
                           .tensor_count = 2,
                           .names = WK_STR("a\0bc\0"),
                           .notes = WK_STR("{\"error\":\"no\",\"code\":2}")};
    wk_py_record_add(&self->line, &record);
    memset(wk_py_tensor_add(&self->line, "grid", WK_TYPE_INT16, (int64_t[]){2, 3}, 2, 12), 1, 12);
    memset(wk_py_tensor_add(&self->line, "one", WK_TYPE_BYTES, NULL, 0, 4), 0, 4);
    return written(self);
}

static void assert_within(wk_str part, wk_str whole)
{
    assert_true(part.ptr >= whole.ptr && part.len <= (size_t)(whole.ptr + whole.len - part.ptr));
}

/* From a block of just that size, so that ASan sees any step beyond it. */
static bool can_read(wk_str bytes)
{
    char *block = memcpy(malloc(WK_MAX(bytes.len, 1)), bytes.ptr, bytes.len);
    wk_str whole = {block, bytes.len};
    wk_str rest = whole;
    wk_py_record record;
    wk_error *err = wk_py_record_next(&rest, &record);
    bool is_read = !err;
    if (is_read) {
        json_t *notes;
        wk_py_tensor tensor;
        uint32_t count = 0;
        assert_within(record.names, whole);
        assert_within(record.notes, whole);
        for (; wk_py_tensor_next(&record.tensors, &tensor); count++) {
            assert_within((wk_str){tensor.name, strlen(tensor.name) + 1}, whole);
            assert_within(tensor.data, whole);
        }
        assert_int_equal(count, record.tensor_count);
        wk_error_free(wk_py_record_notes(&record, &notes));
        wk_error_free(wk_py_notes_error(notes));
        json_decref(notes);
    } else {
        assert_error(err, WK_INTERNAL, "damaged message");
    }
    free(block);
    return is_read;
}

static void a_record_comes_back_as_written(void **state)
{
    wk_py_message message = {WK_PY_FAILED, 1, sample(*state)};
    wk_str rest = message.records;
    wk_py_record record;
    wk_py_tensor tensor;
    assert_error(wk_py_message_error(&message), WK_NOT_FOUND, "no");
    assert_ok(wk_py_record_next(&rest, &record));
    assert_int_equal(rest.len, 0);
    assert_int_equal(record.id, 7);
    assert_int_equal(record.flags, WK_PY_IS_FINAL);
    assert_true(wk_py_tensor_next(&record.tensors, &tensor));
    assert_string_equal(tensor.name, "grid");
    assert_int_equal(tensor.rank, 2);
    assert_int_equal(tensor.dims[1], 3);
    assert_int_equal(tensor.data.len, 12);
    assert_true(wk_py_tensor_next(&record.tensors, &tensor));
    assert_int_equal(tensor.type, WK_TYPE_BYTES);
    assert_false(wk_py_tensor_next(&record.tensors, &tensor));
}

static void a_record_that_is_cut_short_is_refused(void **state)
{
    wk_str whole = sample(*state);
    for (size_t size = 0; size <= whole.len; size++)
        assert_int_equal(can_read((wk_str){whole.ptr, size}), size == whole.len);
}

static void any_byte_may_be_anything(void **state)
{
    wk_str whole = sample(*state);
    for (char *at = (char *)whole.ptr; at < whole.ptr + whole.len; at++) {
        for (int step = 0; step < 256; step++) {
            *at = (char)(*at + 1);
            can_read(whole);
        }
    }
    assert_true(can_read(whole));
}

static void a_shape_must_fit_its_data(void **state)
{
    fixture *self = *state;
    const int64_t shapes[][2] = {{2, 2}, {-2, -3}, {-1, 6}, {INT64_MAX, 4}, {(1LL << 62) + 3, 2}};
    for (size_t i = 0; i < WK_COUNT_OF(shapes); i++) {
        wk_py_record_add(&self->line, &(wk_py_record){.tensor_count = 1});
        wk_py_tensor_add(&self->line, "x", WK_TYPE_INT16, shapes[i], 2, 12);
        assert_false(can_read(written(self)));
    }
}

static void a_bell_must_make_sense(void **state)
{
    fixture *self = *state;
    const struct {
        uint32_t kind;
        uint64_t length;
        size_t size;
    } bells[] = {{WK_PY_DONE, 0, 15},
                 {WK_PY_DONE, 0, 17},
                 {WK_PY_KIND_COUNT, 0, 16},
                 {WK_PY_DONE, self->line.mapped, 16},
                 {WK_PY_DONE, UINT64_MAX, 16}};
    for (size_t i = 0; i < WK_COUNT_OF(bells); i++) {
        wk_py_message message;
        assert_false(hear(self, bells[i].kind, bells[i].length, bells[i].size, &message));
        assert_true(self->line.is_garbled);
    }
}

static void the_memory_cannot_shrink(void **state)
{
    const fixture *self = *state;
    assert_int_equal(ftruncate(self->line.memory, 0), -1);
}

#define KIND(name) [WK_PY_##name] = #name
#define FLAG(name)                                                                                 \
    {                                                                                              \
#name, WK_PY_##name                                                                        \
    }

static void python_has_the_same_numbers(void **state)
{
    (void)state;
    static const char *const kinds[WK_PY_KIND_COUNT] = {
        KIND(DONE),          KIND(FAILED),       KIND(IMPORT),         KIND(COMPLETE_CONFIG),
        KIND(INITIALIZE),    KIND(EXECUTE),      KIND(IS_READY),       KIND(FINALIZE),
        KIND(LOG),           KIND(SEND),         KIND(ABANDON),        KIND(IS_CANCELLED),
        KIND(CALL),          KIND(CALL_NEXT),    KIND(CALL_CANCEL),    KIND(CALL_DROP),
        KIND(LOAD_MODEL),    KIND(UNLOAD_MODEL), KIND(IS_MODEL_READY), KIND(FAMILY_NEW),
        KIND(FAMILY_DELETE), KIND(METRIC_NEW),   KIND(METRIC_DELETE),  KIND(METRIC_USE),
    };
    static const struct {
        const char *name;
        unsigned bit;
    } flags[] = {FLAG(HAS_RESPONSE), FLAG(IS_FINAL), FLAG(RESCHEDULE), FLAG(STREAMS), FLAG(YES)};
    wk_buf source = {0};
    wk_buf expected = {0};
    assert_ok(wk_file_read(PROTOCOL, 1 << 20, &source));
    wk_buf_add_text(&expected, "\n(\n");
    for (size_t i = 0; i < WK_COUNT_OF(kinds); i++) {
        assert_non_null(kinds[i]);
        wk_buf_addf(&expected, "    %s,\n", kinds[i]);
    }
    wk_buf_addf(&expected, ") = range(%d)\n", WK_PY_KIND_COUNT);
    assert_non_null(strstr(wk_buf_text(&source), wk_buf_text(&expected)));
    for (size_t i = 0; i < WK_COUNT_OF(flags); i++) {
        expected.len = 0;
        wk_buf_addf(&expected, "\n%s = 1 << %d\n", flags[i].name, __builtin_ctz(flags[i].bit));
        assert_non_null(strstr(wk_buf_text(&source), wk_buf_text(&expected)));
    }
    wk_buf_fini(&expected);
    wk_buf_fini(&source);
}

#define WITH_A_LINE(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        WITH_A_LINE(a_record_comes_back_as_written),
        WITH_A_LINE(a_record_that_is_cut_short_is_refused),
        WITH_A_LINE(any_byte_may_be_anything),
        WITH_A_LINE(a_shape_must_fit_its_data),
        WITH_A_LINE(a_bell_must_make_sense),
        WITH_A_LINE(the_memory_cannot_shrink),
        cmocka_unit_test(python_has_the_same_numbers),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
