/* files_fuzz.c: the readers of small formats. The first byte chooses one; see `formats`. */
#include "client/npy.h"
#include "frontend/base64.h"
#include "frontend/key_file.h"
#include "fuzz.h"
#include "python/host/tar.h"
#include "trace/context.h"

#include <jansson.h>

#define TAR_BLOCK 512
#define TAR_SUM_OFFSET 148
#define TAR_SUM_SIZE 8

/* A tensor that is written and read again is the same. */
static void read_npy(wk_str file)
{
    wk_arena arena = {0};
    wk_client_tensor first = {0}, second = {0};
    if (fuzz_accepts(wk_npy_read(file, &arena, &first)) && first.type != WK_TYPE_BF16) {
        char *written = NULL;
        size_t size = 0;
        FILE *out = open_memstream(&written, &size);
        FUZZ_CHECK(out);
        fuzz_must(wk_npy_write(&first, out));
        FUZZ_CHECK(fclose(out) == 0);
        fuzz_must(wk_npy_read((wk_str){written, size}, &arena, &second));
        FUZZ_CHECK(first.type == second.type && first.rank == second.rank);
        for (size_t i = 0; i < first.rank; i++)
            FUZZ_CHECK(first.dims[i] == second.dims[i]);
        fuzz_same(first.data, second.data);
        free(written);
    }
    wk_arena_fini(&arena);
}

static wk_error *take_bytes(void *argument, void *bytes, size_t size, size_t *filled)
{
    wk_str piece = fuzz_take_piece(argument, &(fuzz_split){size, size});
    memcpy(bytes, piece.ptr, piece.len);
    *filled = piece.len;
    return NULL;
}

/* In each block that has a space for the checksum's last byte, as headers do. */
static void mend_checksums(char *file, size_t size)
{
    for (char *block = file; size >= TAR_BLOCK; block += TAR_BLOCK, size -= TAR_BLOCK) {
        if (block[TAR_SUM_OFFSET + TAR_SUM_SIZE - 1] != ' ')
            continue;
        unsigned sum = 0;
        memset(block + TAR_SUM_OFFSET, ' ', TAR_SUM_SIZE);
        for (size_t i = 0; i < TAR_BLOCK; i++)
            sum += (unsigned char)block[i];
        snprintf(block + TAR_SUM_OFFSET, TAR_SUM_SIZE - 1, "%06o", sum & 0777777);
    }
}

/* A file has as many bytes as its header says. */
static wk_error *read_members(wk_tar *tar)
{
    for (wk_tar_member member;;) {
        WK_TRY(wk_tar_next(tar, &member));
        if (member.kind == WK_TAR_END)
            return NULL;
        FUZZ_CHECK(strlen(member.name) < PATH_MAX && strlen(member.target) < PATH_MAX);
        if (member.kind != WK_TAR_FILE || member.mode & 1)
            continue; /* which skips its data */
        uint64_t total = 0;
        for (size_t filled = 1; filled; total += filled) {
            char piece[300];
            WK_TRY(wk_tar_read(tar, piece, sizeof piece, &filled));
        }
        FUZZ_CHECK(total == member.size);
    }
}

static void read_tar(wk_str file)
{
    char *copy = fuzz_copy(file);
    mend_checksums(copy, file.len);
    fuzz_accepts(
        read_members(&(wk_tar){.input = take_bytes, .argument = &(wk_str){copy, file.len}}));
    free(copy);
}

/* Each digit gives its six bits, in order. */
static void read_base64(wk_str text)
{
    static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    char *copy = fuzz_copy(text);
    wk_str decoded;
    wk_buf expected = {0};
    unsigned bits = 0, count = 0;
    for (size_t i = 0; i < text.len; i++) {
        const char *digit = memchr(digits, text.ptr[i], sizeof digits - 1);
        if (!digit)
            continue;
        bits = bits << 6 | (unsigned)(digit - digits);
        count += 6;
        if (count >= 8) {
            count -= 8;
            wk_buf_add_char(&expected, (char)(bits >> count));
        }
    }
    if (fuzz_accepts(wk_base64_decode(copy, text.len, &decoded)))
        fuzz_same(decoded, wk_buf_str(&expected));
    wk_buf_fini(&expected);
    free(copy);
}

/* An error gives no key away. In a file that is accepted, the lines' first words are the keys. */
static void read_keys(wk_str text)
{
    wk_key_file *file;
    wk_error *err = wk_key_file_parse(text, &file);
    size_t count = 0;
    while (text.len) {
        wk_str line = wk_str_trim(wk_str_cut(&text, '\n'));
        wk_str word = wk_str_cut(&line, ' ');
        word = wk_str_cut(&word, '\t');
        if (word.len < WK_SHORTEST_KEY)
            continue;
        const wk_grant *grant = err ? NULL : wk_key_file_find(file, word);
        FUZZ_CHECK(!err || !memmem(err->message, strlen(err->message), word.ptr, word.len));
        FUZZ_CHECK(!grant || grant->roles);
        count += grant != NULL;
    }
    if (fuzz_accepts(err))
        FUZZ_CHECK(count == wk_key_file_count(file));
    wk_key_file_free(file);
}

/* Two headers, whose text must stay text in the JSON that a backend gets. */
static void read_trace_context(wk_str headers)
{
    wk_trace_context context = {0};
    wk_str parent = fuzz_take_part(&headers);
    if (!wk_trace_context_read(&context, parent, headers))
        return;
    wk_buf text = {0};
    wk_trace_context_write(&context, 1, &text);
    json_t *json = json_loadb(text.ptr, text.len, 0, NULL);
    const char *state = json_string_value(json_object_get(json, "tracestate"));
    FUZZ_CHECK(json && strcmp(state ? state : "", context.state) == 0);
    json_decref(json);
    wk_buf_fini(&text);
}

static const struct {
    char letter;
    void (*read)(wk_str input);
} formats[] = {
    {'n', read_npy},  {'t', read_tar},           {'b', read_base64},
    {'k', read_keys}, {'w', read_trace_context},
};

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    wk_str input = fuzz_input(data, size);
    char letter = (char)fuzz_take_byte(&input);
    for (size_t i = 0; i < WK_COUNT_OF(formats); i++)
        if (formats[i].letter == letter)
            formats[i].read(input);
    return 0;
}
