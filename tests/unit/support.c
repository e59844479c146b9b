/* support.c: see support.h. The linker sends calls of the allocators here. */
#include "support.h"

#include "base/str.h"

#include <ftw.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/stat.h>

void check_ok(wk_error *err, const char *file, int line)
{
    if (!err)
        return;
    print_error("unexpected error: %s\n", err->message);
    _fail(file, line);
}

void check_error(wk_error *err, wk_code code, const char *part, const char *file, int line)
{
    bool matches = err && err->code == code && strstr(err->message, part);
    if (!matches)
        print_error("expected %s with \"%s\", got %s: %s\n", wk_code_name(code), part,
                    err ? wk_code_name(err->code) : "success", err ? err->message : "");
    wk_error_free(err);
    if (!matches)
        _fail(file, line);
}

static _Thread_local size_t countdown; /* 0 when no failure is pending */
static _Thread_local bool reached;

void fail_allocation(size_t index)
{
    countdown = index + 1;
    reached = false;
}

bool allocation_failed(void)
{
    countdown = 0;
    return reached;
}

static atomic_size_t allocations; /* relaxed, so that counting hides no race from TSan */

size_t allocation_count(void)
{
    return atomic_load_explicit(&allocations, memory_order_relaxed);
}

static bool fails_now(void)
{
    atomic_fetch_add_explicit(&allocations, 1, memory_order_relaxed);
    if (countdown == 0 || --countdown > 0)
        return false;
    reached = true;
    return true;
}

/* NOLINTBEGIN: the linker chooses these names. */
#define WRAP(name, parameters, arguments)                                                          \
    void *__real_##name parameters;                                                                \
    __attribute__((visibility("default"))) void *__wrap_##name parameters;                         \
    void *__wrap_##name parameters                                                                 \
    {                                                                                              \
        return fails_now() ? NULL : __real_##name arguments;                                       \
    }

WRAP(malloc, (size_t size), (size))
WRAP(calloc, (size_t count, size_t size), (count, size))
WRAP(realloc, (void *old, size_t size), (old, size))
WRAP(aligned_alloc, (size_t alignment, size_t size), (alignment, size))
WRAP(strdup, (const char *text), (text))
/* NOLINTEND */

static char *scratch;

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *walk)
{
    (void)status, (void)kind, (void)walk;
    return remove(path);
}

static void remove_scratch(void)
{
    nftw(scratch, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
    free(scratch);
}

const char *scratch_folder(void)
{
    if (!scratch) {
        const char *temporary = getenv("TMPDIR");
        scratch = wk_strf("%s/whelk-test-XXXXXX", temporary ? temporary : P_tmpdir);
        assert_non_null(mkdtemp(scratch));
        atexit(remove_scratch);
    }
    return scratch;
}

void scratch_write(const char *path, const char *text)
{
    char *full = wk_strf("%s/%s", scratch_folder(), path);
    for (char *slash = strchr(full + strlen(scratch), '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        mkdir(full, 0700);
        *slash = '/';
    }
    FILE *file = fopen(full, "wb");
    assert_non_null(file);
    fputs(text, file);
    assert_int_equal(fclose(file), 0);
    free(full);
}
