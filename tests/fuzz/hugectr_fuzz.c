/* hugectr_fuzz.c: a HugeCTR model's files. The network must become an ONNX model, and a table must
 * give the vector that its first key came with.
 * After a byte of options, the parts are the network, the statistics of its BatchNorm layers,
 * ps.json, and a sparse file. The dense file is zeros, as many as the network asks for. */
#include "fuzz.h"
#include "hugectr/ps.h"
#include "hugectr/table.h"
#include "hugectr/translate.h"
#include "onnxruntime/control_flow.h"
#include "server.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <math.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#define MAX_DENSE_SIZE (1 << 18)
#define MAX_WIDTH 64

enum {
    LONG_KEYS = 1,
    MAPPED = 2,
    FOLDER = 4, /* the sparse file's part is its keys, and the next its vectors */
};

enum {
    NETWORK,
    DENSE,
    STATISTICS,
    PS,
    KEYS,
    VECTORS,
    FILE_COUNT,
};

/* Each file lies in memory, and has a link in the folder. */
static char folder[PATH_MAX / 2];
static char paths[FILE_COUNT][PATH_MAX];
static int files[FILE_COUNT];

static void remove_folder(void)
{
    for (int i = 0; i < FILE_COUNT; i++)
        unlink(paths[i]);
    rmdir(folder);
}

static void make_folder(void)
{
    static const char *const names[FILE_COUNT] = {"network.json", "dense", "dense.ntp.json",
                                                  "ps.json",      "key",   "emb_vector"};
    const char *parent = getenv("TMPDIR");
    snprintf(folder, sizeof folder, "%s/whelk-fuzz-XXXXXX", parent ? parent : "/tmp");
    FUZZ_CHECK(mkdtemp(folder) && atexit(remove_folder) == 0);
    for (int i = 0; i < FILE_COUNT; i++) {
        char target[32];
        files[i] = memfd_create(names[i], MFD_CLOEXEC);
        snprintf(target, sizeof target, "/proc/self/fd/%d", files[i]);
        snprintf(paths[i], sizeof paths[i], "%s/%s", folder, names[i]);
        FUZZ_CHECK(files[i] >= 0 && symlink(target, paths[i]) == 0);
    }
}

static const char *fill(int which, wk_str content)
{
    FUZZ_CHECK(pwrite(files[which], content.ptr, content.len, 0) == (ssize_t)content.len);
    FUZZ_CHECK(ftruncate(files[which], (off_t)content.len) == 0);
    return paths[which];
}

/* Returns the size that the dense file should have had, or 0. */
static uint64_t translate(const wk_ctr_network *network, uint64_t dense_size)
{
    /* It must open the message, since another error may quote these words from the network. */
    char clue[PATH_MAX + 64];
    snprintf(clue, sizeof clue, "'%s' has %" PRIu64 " bytes; expected ", paths[DENSE], dense_size);
    wk_signature ports = {0};
    wk_buf onnx = {0};
    FUZZ_CHECK(ftruncate(files[DENSE], (off_t)dense_size) == 0);
    wk_error *err = wk_ctr_translate(network, "m", paths[DENSE], &ports, &onnx);
    bool is_about_size = err && wk_str_starts(wk_str_of(err->message), wk_str_of(clue));
    uint64_t wanted = is_about_size ? strtoull(err->message + strlen(clue), NULL, 10) : 0;
    if (fuzz_accepts(err)) {
        FUZZ_CHECK(wk_onnx_runs_straight(wk_buf_str(&onnx)));
        FUZZ_CHECK(ports.output_count == 1 && ports.outputs->dims[1] > 0);
    }
    wk_signature_fini(&ports);
    wk_buf_fini(&onnx);
    return wanted;
}

static void check_first_key(const wk_ctr_table *table, wk_str keys, bool has_long_keys)
{
    uint64_t key = 0;
    float found[MAX_WIDTH], stored[MAX_WIDTH];
    size_t width = (size_t)table->form->width;
    if (width > MAX_WIDTH)
        return;
    memcpy(&key, keys.ptr, has_long_keys ? sizeof(uint64_t) : sizeof(uint32_t));
    memcpy(stored, table->memory + table->first_vector, width * sizeof *stored);
    fuzz_must(wk_ctr_look_up(&(wk_ctr_query){.table = table,
                                             .keys = &key,
                                             .key_count = 1,
                                             .counts = &(uint32_t){1},
                                             .slots = 1,
                                             .vectors = found}));
    for (size_t i = 0; i < width; i++)
        FUZZ_CHECK(found[i] == stored[i] || isnan(stored[i]));
}

static void open_table(const wk_ctr_embedding *form, unsigned options, wk_str rest)
{
    wk_str keys = fuzz_take_part(&rest);
    const char *path = fill(KEYS, keys);
    size_t room = options & MAPPED ? 0 : SIZE_MAX;
    wk_ctr_table table;
    if (options & FOLDER) {
        fill(VECTORS, rest);
        path = folder;
    }
    if (fuzz_accepts(wk_ctr_table_init(&table, form, path, options & LONG_KEYS, &room)))
        check_first_key(&table, keys, options & LONG_KEYS);
    wk_ctr_table_fini(&table);
}

static void read_ps(wk_str text, wk_ctr_network *network, bool has_long_keys)
{
    wk_ctr_ps ps = {0};
    if (text.len && fuzz_accepts(wk_ctr_ps_read(&ps, fill(PS, text), "m")))
        fuzz_accepts(ps.entry ? wk_ctr_ps_apply(&ps, "m", network, has_long_keys)
                              : wk_ctr_ps_lacks(&ps, "m"));
    json_decref(ps.json);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    fuzz_server(); /* which takes the backend's warnings */
    if (!*folder)
        make_folder();
    wk_str input = fuzz_input(data, size);
    unsigned options = fuzz_take_byte(&input);
    wk_ctr_network network = {0};
    if (fuzz_accepts(wk_ctr_network_init(&network, fill(NETWORK, fuzz_take_part(&input))))) {
        wk_str statistics = fuzz_take_part(&input);
        fill(STATISTICS, statistics.len ? statistics : WK_STR("{}"));
        uint64_t wanted = translate(&network, 0);
        if (wanted && wanted <= MAX_DENSE_SIZE)
            FUZZ_CHECK(translate(&network, wanted) == 0);
        read_ps(fuzz_take_part(&input), &network, options & LONG_KEYS);
        if (network.table_count)
            open_table(network.embeddings, options, input);
    }
    wk_ctr_network_fini(&network);
    return 0;
}
