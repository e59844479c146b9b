/* allocator.c: stands before the C library's allocators, or a sanitizer's; see scarce.h. */
#include "scarce.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define EXPORTED __attribute__((visibility("default")))
#define CALLER() (shared ? caller_of_ours(__builtin_return_address(0)) : 0)
#define SEEN_SLOTS ((size_t)1 << 16)

/* The function that this one hides. */
#define NEXT(name)                                                                                 \
    ({                                                                                             \
        static void *_Atomic found;                                                                \
        if (!found)                                                                                \
            found = find(#name);                                                                   \
        (__typeof__(name) *)atomic_load(&found);                                                   \
    })

static board *shared;
static atomic_flag is_locked = ATOMIC_FLAG_INIT; /* for the board and `seen` */
static uint64_t seen[SEEN_SLOTS];

/* dlsym calls free, and an older one calloc, and can do without both. */
static _Thread_local volatile bool is_finding;

static void *find(const char *name)
{
    bool was_finding = is_finding;
    is_finding = true;
    void *function = dlsym(RTLD_NEXT, name);
    is_finding = was_finding;
    return function;
}

static void lock(void)
{
    while (atomic_flag_test_and_set(&is_locked))
        sched_yield();
}

static void unlock(void)
{
    atomic_flag_clear(&is_locked);
}

__attribute__((constructor)) static void attach(void)
{
    const char *path = getenv("WHELK_TEST_SCARCE");
    if (!path)
        return;
    int file = open(path, O_RDWR);
    void *mapped = mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (mapped == MAP_FAILED || lseek(file, 0, SEEK_END) != sizeof *shared)
        abort();
    close(file);
    unsetenv("WHELK_TEST_SCARCE"); /* the server's children are left alone */
    unsetenv("LD_PRELOAD");
    shared = mapped;
}

/* Under the lock. Each kind of trial has its own record. */
static bool is_new(const uint64_t stack[STACK_DEPTH])
{
    uint64_t hash = 1 + shared->persists;
    for (size_t i = 0; i < STACK_DEPTH; i++)
        hash = (hash ^ hash >> 29 ^ stack[i]) * 0x9e3779b97f4a7c15U;
    size_t at = (hash >> 32) % SEEN_SLOTS;
    while (seen[at] && seen[at] != hash)
        at = (at + 1) % SEEN_SLOTS;
    bool is_absent = !seen[at];
    seen[at] = hash;
    return is_absent;
}

static bool fails(uintptr_t caller)
{
    if (!caller || !shared->is_armed)
        return false;
    lock();
    uint64_t index = shared->count++;
    bool may_be_first = !shared->failures && index >= shared->skip;
    unlock();
    uint64_t stack[STACK_DEPTH] = {0};
    if (may_be_first && shared->depth)
        callers_list(stack, shared->depth); /* it takes the loader's lock, so not under ours */

    lock();
    bool is_first = may_be_first && !shared->failures && (!shared->depth || is_new(stack));
    bool result = is_first || (shared->failures && shared->persists);
    shared->failures += result;
    unlock();
    if (is_first) {
        shared->failed_at = index;
        callers_list(shared->failed_stack, STACK_DEPTH);
    }
    if (result)
        errno = ENOMEM;
    return result;
}

static void restore(ledger_entry entry)
{
    lock();
    ledger_add(shared, entry);
    unlock();
}

static void *listed(void *block, size_t size, uintptr_t caller)
{
    if (block && caller)
        restore((ledger_entry){~(uintptr_t)block, size, caller, shared->trial});
    return block;
}

/* Comes before the block is freed, since another thread may then get its address. */
static ledger_entry unlist(void *block)
{
    if (!shared || !block)
        return (ledger_entry){0};
    lock();
    ledger_entry entry = ledger_take(shared, ~(uintptr_t)block);
    unlock();
    return entry;
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): glibc's names are reserved. */

/* The first three pass others' calls on with a jump: LeakSanitizer knows the loader's blocks, which
 * it must not report, by their caller. */

EXPORTED void *malloc(size_t size)
{
    uintptr_t caller = CALLER();
    if (!caller)
        return NEXT(malloc)(size);
    return fails(caller) ? NULL : listed(NEXT(malloc)(size), size, caller);
}

EXPORTED void *calloc(size_t count, size_t size)
{
    if (is_finding)
        return NULL;
    uintptr_t caller = CALLER();
    if (!caller)
        return NEXT(calloc)(count, size);
    return fails(caller) ? NULL : listed(NEXT(calloc)(count, size), count * size, caller);
}

EXPORTED void *realloc(void *old, size_t size)
{
    uintptr_t caller = CALLER();
    if (size && fails(caller))
        return NULL;
    ledger_entry entry = unlist(old);
    if (!caller)
        return NEXT(realloc)(old, size);
    void *block = NEXT(realloc)(old, size);
    if (!block && size && entry.hidden)
        restore(entry);
    return listed(block, size, caller);
}

EXPORTED void *aligned_alloc(size_t alignment, size_t size)
{
    uintptr_t caller = CALLER();
    return fails(caller) ? NULL : listed(NEXT(aligned_alloc)(alignment, size), size, caller);
}

EXPORTED int posix_memalign(void **out, size_t alignment, size_t size)
{
    uintptr_t caller = CALLER();
    int failure = fails(caller) ? ENOMEM : NEXT(posix_memalign)(out, alignment, size);
    if (!failure)
        listed(*out, size, caller);
    return failure;
}

/* ASan's own would not come through malloc. */
EXPORTED char *strdup(const char *text)
{
    uintptr_t caller = CALLER();
    size_t size = strlen(text) + 1;
    char *copy = fails(caller) ? NULL : listed(NEXT(malloc)(size), size, caller);
    return copy ? memcpy(copy, text, size) : NULL;
}

EXPORTED void free(void *block)
{
    if (!block || is_finding)
        return;
    unlist(block);
    NEXT(free)(block);
}

EXPORTED void *mmap(void *start, size_t size, int protection, int flags, int file, off_t offset)
{
    uintptr_t caller = CALLER();
    if (fails(caller))
        return MAP_FAILED;
    void *block = NEXT(mmap)(start, size, protection, flags, file, offset);
    return block == MAP_FAILED || (flags & MAP_FIXED) ? block : listed(block, size, caller);
}

EXPORTED void *mremap(void *old, size_t old_size, size_t size, int flags, ...)
{
    va_list more;
    va_start(more, flags);
    void *place = flags & MREMAP_FIXED ? va_arg(more, void *) : NULL;
    va_end(more);
    uintptr_t caller = CALLER();
    if (size > old_size && fails(caller))
        return MAP_FAILED;
    ledger_entry entry = unlist(old);
    void *block = NEXT(mremap)(old, old_size, size, flags, place);
    if (block == MAP_FAILED && entry.hidden)
        restore(entry);
    return block == MAP_FAILED ? block : listed(block, size, caller);
}

EXPORTED int munmap(void *start, size_t size)
{
    unlist(start);
    return NEXT(munmap)(start, size);
}

/* A thread's stack is an allocation too. */
EXPORTED int pthread_create(pthread_t *thread, const pthread_attr_t *attributes,
                            void *(*run)(void *), void *argument)
{
    return fails(CALLER()) ? EAGAIN : NEXT(pthread_create)(thread, attributes, run, argument);
}

/* Without a key a wk_pool recycles nothing, so that every block that it gives is a refill. */
EXPORTED int pthread_key_create(pthread_key_t *key, void (*destroy)(void *))
{
    return CALLER() ? EAGAIN : NEXT(pthread_key_create)(key, destroy);
}

EXPORTED int dlclose(void *library)
{
    int result = NEXT(dlclose)(library);
    callers_forget_libraries();
    return result;
}

/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
