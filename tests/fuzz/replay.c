/* replay.c: runs a fuzz target on kept inputs, with any compiler and no libFuzzer.
 * Usage: NAME_fuzz [--every-split] [--show] FILE...
 * A file is one input, or as FILE.gz a corpus (see scripts/fuzz_corpus.py). */
#include "base/file.h"
#include "fuzz.h"

#include <signal.h>
#include <stdio.h>
#include <unistd.h>
#include <zlib.h>

#define MAGIC "whelk corpus 1\n"
#define MAX_INPUT_SIZE ((size_t)1 << 20)

static const char *current_file = "";
static size_t current_index;

static void name_the_input(int signal_number)
{
    (void)signal_number;
    char digits[WK_DECIMAL_MAX + 1] = "";
    wk_print_u64(digits, current_index);
    const char *words[] = {"at input ", digits, " of ", current_file, "\n"};
    for (size_t i = 0; i < WK_COUNT_OF(words); i++)
        if (write(STDERR_FILENO, words[i], strlen(words[i])) < 0)
            return;
}

static void run(wk_str input)
{
    char *copy = fuzz_copy(input);
    LLVMFuzzerTestOneInput((const uint8_t *)copy, input.len);
    free(copy);
}

static void run_corpus(const char *path, wk_buf *input)
{
    gzFile file = gzopen(path, "rb");
    char magic[sizeof MAGIC] = "";
    if (!file || gzread(file, magic, sizeof magic - 1) < 0 || strcmp(magic, MAGIC) != 0)
        fuzz_fail("'%s' is a corpus that can be read", path);
    for (uint32_t size; gzread(file, &size, sizeof size) == sizeof size; current_index++) {
        FUZZ_CHECK(size <= MAX_INPUT_SIZE && wk_buf_reserve(input, size + 1));
        FUZZ_CHECK(gzread(file, input->ptr, size) == (int)size);
        run((wk_str){input->ptr, size});
    }
    FUZZ_CHECK(gzclose(file) == Z_OK && current_index > 0);
}

static void run_file(const char *path)
{
    wk_buf input = {0};
    current_file = path;
    current_index = 0;
    if (wk_str_ends(wk_str_of(path), WK_STR(".gz"))) {
        run_corpus(path, &input);
    } else {
        fuzz_must(wk_file_read(path, MAX_INPUT_SIZE, &input));
        run(wk_buf_str(&input));
    }
    wk_buf_fini(&input);
}

int main(int argc, char **argv)
{
    sigaction(SIGABRT, &(struct sigaction){.sa_handler = name_the_input}, NULL);
    for (int i = 1; i < argc; i++) {
        if (strcmp(argv[i], "--every-split") == 0)
            fuzz_every_split = true;
        else if (strcmp(argv[i], "--show") == 0)
            fuzz_shows = true;
        else
            run_file(argv[i]);
    }
    if (*current_file)
        return EXIT_SUCCESS;
    fprintf(stderr, "Usage: %s [--every-split] [--show] FILE...\n", argv[0]);
    return EXIT_FAILURE;
}
