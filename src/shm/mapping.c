/* mapping.c: see mapping.h. All mappings of the process are in one list, for the signal handler.
 * The handler may take the list's lock, because it acts only on a fault of its own thread, and no
 * thread touches mapped memory while it holds the lock. */
#include "shm/mapping.h"

#include "base/list.h"
#include "shm/shm.h"

#include <errno.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

struct wk_mapping {
    wk_list link; /* lock */
    atomic_uint references;
    char *start; /* of a page */
    size_t length;
    size_t lead; /* from start to the data */
    size_t page_size;

    /* How much of length is still the object's. It falls under the lock, before the pages are
     * replaced, so a thread that has read the zeros also sees the new value. */
    atomic_size_t intact;
};

static atomic_flag lock = ATOMIC_FLAG_INIT;
static wk_list mappings = {&mappings, &mappings}; /* lock */
static struct sigaction earlier_action;

static void take_lock(void)
{
    while (atomic_flag_test_and_set_explicit(&lock, memory_order_acquire))
        sched_yield();
}

static void drop_lock(void)
{
    atomic_flag_clear_explicit(&lock, memory_order_release);
}

wk_error *wk_mapping_new(int file, uint64_t offset, size_t size, wk_mapping **out)
{
    *out = NULL;
    wk_mapping *mapping = wk_zalloc(sizeof *mapping);
    if (!mapping)
        return wk_error_no_memory();
    mapping->page_size = (size_t)sysconf(_SC_PAGESIZE);
    mapping->lead = offset % mapping->page_size;
    mapping->length = mapping->lead + size;
    mapping->start = mmap(NULL, mapping->length, PROT_READ | PROT_WRITE, MAP_SHARED, file,
                          (off_t)(offset - mapping->lead));
    if (mapping->start == MAP_FAILED) {
        wk_error *err =
            wk_errorf(WK_UNAVAILABLE, "cannot map %zu bytes: %s", size, strerror(errno));
        free(mapping);
        return err;
    }
    atomic_init(&mapping->references, 1);
    atomic_init(&mapping->intact, mapping->length);
    take_lock();
    wk_list_append(&mappings, &mapping->link);
    drop_lock();
    *out = mapping;
    return NULL;
}

/* Relaxed: another reference keeps the mapping alive meanwhile. */
wk_mapping *wk_mapping_ref(wk_mapping *mapping)
{
    atomic_fetch_add_explicit(&mapping->references, 1, memory_order_relaxed);
    return mapping;
}

/* Acquire and release: every use of the memory precedes its unmapping. */
void wk_mapping_unref(wk_mapping *mapping)
{
    if (!mapping || atomic_fetch_sub_explicit(&mapping->references, 1, memory_order_acq_rel) > 1)
        return;
    take_lock();
    wk_list_remove(&mapping->link);
    drop_lock();
    munmap(mapping->start, mapping->length);
    free(mapping);
}

char *wk_mapping_data(const wk_mapping *mapping)
{
    return mapping->start + mapping->lead;
}

bool wk_mapping_is_intact(const wk_mapping *mapping, size_t size)
{
    return mapping->lead + size <= atomic_load(&mapping->intact);
}

/* ---- Faults ---- */

/* All the rest goes at once: page by page, the process could run out of mappings. */
static bool replace_from(wk_mapping *mapping, size_t at)
{
    size_t page = at - at % mapping->page_size;
    size_t intact = atomic_load(&mapping->intact);
    if (page >= intact)
        return true; /* another thread had the same fault */
    atomic_store(&mapping->intact, page);
    /* Not the library's mmap, which a sanitizer takes for a write that races with every reader. */
    if (syscall(SYS_mmap, mapping->start + page, intact - page, (long)(PROT_READ | PROT_WRITE),
                (long)(MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE), -1L, 0L) != -1)
        return true;
    atomic_store(&mapping->intact, intact);
    return false;
}

static bool repair(uintptr_t address)
{
    bool repaired = false;
    take_lock();
    wk_list_each (link, &mappings) {
        wk_mapping *mapping = WK_CONTAINER_OF(link, wk_mapping, link);
        size_t at = address - (uintptr_t)mapping->start;
        /* A vector load may reach past the data, into the rest of its last page. */
        if (at < wk_align_up(mapping->length, mapping->page_size)) {
            repaired = replace_from(mapping, at);
            break;
        }
    }
    drop_lock();
    return repaired;
}

static void on_fault(int number, siginfo_t *info, void *context)
{
    (void)context;
    int saved_errno = errno;
    if (info->si_code != BUS_ADRERR || !repair((uintptr_t)info->si_addr)) {
        /* A fault recurs when the instruction runs again. Any other cause would not. */
        sigaction(number, &earlier_action, NULL);
        if (info->si_code != BUS_ADRERR)
            raise(number);
    }
    errno = saved_errno;
}

void wk_shm_catch_faults(void)
{
    struct sigaction action = {.sa_sigaction = on_fault, .sa_flags = SA_SIGINFO | SA_ONSTACK};
    sigemptyset(&action.sa_mask);
    sigaction(SIGBUS, &action, &earlier_action);
}
