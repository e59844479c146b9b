/* worker_channel_fuzz.c: what a Python worker says to the server, through a real line to a real
 * desk. Each record that is accepted must be written again as the same bytes, and each question
 * must get an answer that can be read. Each part is a message: a byte for its kind, and its
 * records. With the byte's top bit set the size of the first record's notes is mended, so that they
 * can grow and shrink. */
#include "fuzz.h"
#include "python/host/desk.h"
#include "server.h"

#define MENDS 0x80U
#define RECORD_HEAD_SIZE 24
#define NOTES_SIZE_OFFSET 20
#define MOST_MESSAGES 8

static wk_py_line near_end, far_end, scratch;

static void open_lines(void)
{
    int far_socket, unused;
    fuzz_must(wk_py_line_init(&near_end, &far_socket));
    far_end = near_end;
    far_end.socket = far_socket;
    fuzz_must(wk_py_line_init(&scratch, &unused));
}

static void check_rewrites(const wk_py_record *record, wk_str original)
{
    wk_py_tensor tensor;
    wk_py_line_clear(&scratch);
    const char *start = wk_py_line_add(&scratch, 0);
    bool has_spare_bytes = false; /* after a NUL in a tensor's name */
    wk_py_record_add(&scratch, record);
    for (wk_str rest = record->tensors; wk_py_tensor_next(&rest, &tensor);) {
        has_spare_bytes |= tensor.name + strlen(tensor.name) + 1 != tensor.data.ptr;
        char *room = wk_py_tensor_add(&scratch, tensor.name, tensor.type, tensor.dims, tensor.rank,
                                      tensor.data.len);
        FUZZ_CHECK(room);
        memcpy(room, tensor.data.ptr, tensor.data.len);
    }
    if (!has_spare_bytes)
        fuzz_same(original, ((wk_str){start, scratch.length}));
}

static void read_records(wk_str rest)
{
    wk_py_record record;
    for (wk_str from = rest; fuzz_accepts(wk_py_record_next(&rest, &record)); from = rest)
        check_rewrites(&record, (wk_str){from.ptr, from.len - rest.len});
}

/* The notes run up to the last brace, and the record has no names. */
static void mend(char *records, size_t size)
{
    const char *brace = memrchr(records, '}', size);
    if (!brace || brace < records + RECORD_HEAD_SIZE)
        return;
    uint32_t sizes[] = {0, (uint32_t)(brace + 1 - records - RECORD_HEAD_SIZE)};
    memcpy(records + NOTES_SIZE_OFFSET - sizeof *sizes, sizes, sizeof sizes);
}

static void ask(wk_py_desk *desk, unsigned kind, wk_str records)
{
    wk_py_message question, answer;
    wk_py_line_clear(&far_end);
    memcpy(wk_py_line_add(&far_end, records.len), records.ptr, records.len);
    far_end.count = 1;
    FUZZ_CHECK(wk_py_line_send(&far_end, (wk_py_kind)kind));
    FUZZ_CHECK(wk_py_line_receive(&near_end, &question) == (kind < WK_PY_KIND_COUNT));
    if (kind >= WK_PY_KIND_COUNT)
        return;
    fuzz_same(question.records, records);
    question.records = records; /* whose end a sanitizer knows */
    if (kind == WK_PY_FAILED)
        wk_error_free(wk_py_message_error(&question));

    FUZZ_CHECK(wk_py_line_send(&near_end, wk_py_desk_answer(desk, &question, &near_end)));
    FUZZ_CHECK(wk_py_line_receive(&far_end, &answer));
    for (uint32_t i = 0; i < answer.count; i++) {
        wk_py_record record;
        json_t *notes;
        fuzz_must(wk_py_record_next(&answer.records, &record));
        fuzz_must(wk_py_record_notes(&record, &notes));
        json_decref(notes);
    }
    FUZZ_CHECK(!answer.records.len);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (!near_end.base)
        open_lines();
    wk_str input = fuzz_input(data, WK_MIN(size, near_end.mapped / 4)); /* so that no line grows */
    wk_py_desk desk;
    wk_py_desk_init(&desk, fuzz_server(), NULL);
    for (int i = 0; i < MOST_MESSAGES && input.len; i++) {
        wk_str part = fuzz_take_part(&input);
        unsigned kind = fuzz_take_byte(&part);
        char *records = fuzz_copy(part);
        if (kind & MENDS)
            mend(records, part.len);
        read_records((wk_str){records, part.len});
        ask(&desk, kind & ~MENDS, (wk_str){records, part.len});
        free(records);
    }
    wk_py_desk_close(&desk);
    wk_py_desk_fini(&desk);
    return 0;
}
