/* double_memory.c: the double's allocations and copies. Each allocation is a file in memory, mapped
 * where the double reads it; its device address is a range that nobody can. */
#include "double_internal.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#define MAX_PENDING 64
#define HANDLE_MAGIC 0x646f75626c65ULL

typedef enum {
    DEVICE,
    PINNED,
    IMPORTED
} origin;

typedef struct allocation {
    struct allocation *next;
    origin origin;
    int device;
    int file;
    size_t size;
    char *real; /* for pinned memory, the host's address */
    char *address;
} allocation;

typedef struct {
    uint64_t magic;
    int process;
    int file;
    ino_t inode;
} ipc_handle;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static allocation *allocations; /* lock */
static double_counts counts;    /* lock */

static _Thread_local struct {
    void *to;
    const void *from;
    size_t size;
} pending[MAX_PENDING];
static _Thread_local int pending_count;

static bool within(const char *start, size_t size, wk_cu_address address)
{
    return address >= (uintptr_t)start && address - (uintptr_t)start < size;
}

/* A copy of the allocation that holds this address, on either side. Its size is 0 if none does. */
static allocation find(wk_cu_address address)
{
    allocation found = {0};
    pthread_mutex_lock(&lock);
    for (const allocation *at = allocations; at && !found.size; at = at->next)
        if (within(at->address, at->size, address) ||
            (at->origin == PINNED && within(at->real, at->size, address)))
            found = *at;
    pthread_mutex_unlock(&lock);
    return found;
}

size_t used_bytes(int device)
{
    size_t used = 0;
    pthread_mutex_lock(&lock);
    for (const allocation *at = allocations; at; at = at->next)
        used += at->origin == DEVICE && at->device == device ? at->size : 0;
    pthread_mutex_unlock(&lock);
    return used;
}

double_counts double_count(void)
{
    pthread_mutex_lock(&lock);
    double_counts now = counts;
    pthread_mutex_unlock(&lock);
    return now;
}

/* Takes the file. */
static allocation *adopt(origin from, int file, size_t size)
{
    allocation *made = malloc(sizeof *made);
    void *real = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    void *address = mmap(NULL, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (!made || real == MAP_FAILED || address == MAP_FAILED)
        abort();
    pthread_mutex_lock(&lock);
    *made = (allocation){allocations, from, current_device(), file, size, real, address};
    allocations = made;
    counts.allocations += from != IMPORTED;
    counts.live++;
    pthread_mutex_unlock(&lock);
    return made;
}

static allocation *allocate(origin from, size_t size)
{
    int file = memfd_create("gpu-double", MFD_CLOEXEC);
    if (file < 0 || ftruncate(file, (off_t)size) != 0)
        abort();
    return adopt(from, file, size);
}

static wk_cu_enum release(origin from, wk_cu_address start)
{
    if (current_device() < 0)
        return INVALID_CONTEXT;
    pthread_mutex_lock(&lock);
    allocation **link = &allocations;
    while (*link && (uintptr_t)(from == PINNED ? (*link)->real : (*link)->address) != start)
        link = &(*link)->next;
    allocation *gone = *link;
    if (!gone || gone->origin != from)
        abort(); /* whelk has nobody to tell of a failure here, so the test would miss it */
    *link = gone->next;
    counts.live--;
    pthread_mutex_unlock(&lock);
    munmap(gone->real, gone->size);
    munmap(gone->address, gone->size);
    close(gone->file);
    free(gone);
    return SUCCESS;
}

wk_cu_enum cuMemGetInfo_v2(size_t *available, size_t *total)
{
    if (current_device() < 0)
        return INVALID_CONTEXT;
    *total = device_bytes();
    *available = *total - used_bytes(current_device());
    return SUCCESS;
}

wk_cu_enum cuMemAlloc_v2(wk_cu_address *address, size_t size)
{
    size_t available, total;
    if (!size || cuMemGetInfo_v2(&available, &total) != SUCCESS)
        return size ? INVALID_CONTEXT : INVALID_VALUE;
    if (size > available)
        return OUT_OF_MEMORY;
    *address = (uintptr_t)allocate(DEVICE, size)->address;
    return SUCCESS;
}

wk_cu_enum cuMemFree_v2(wk_cu_address address)
{
    return release(DEVICE, address);
}

wk_cu_enum cuMemHostAlloc(void **host, size_t size, unsigned int flags)
{
    if (current_device() < 0)
        return INVALID_CONTEXT;
    if (!size || flags != (WK_CU_MEMHOSTALLOC_PORTABLE | WK_CU_MEMHOSTALLOC_DEVICEMAP))
        return INVALID_VALUE;
    *host = allocate(PINNED, size)->real;
    return SUCCESS;
}

wk_cu_enum cuMemFreeHost(void *host)
{
    return release(PINNED, (uintptr_t)host);
}

wk_cu_enum cuMemGetAddressRange_v2(wk_cu_address *base, size_t *size, wk_cu_address address)
{
    allocation found = find(address);
    *base = (uintptr_t)found.address;
    *size = found.size;
    return current_device() < 0 ? INVALID_CONTEXT : found.size ? SUCCESS : INVALID_VALUE;
}

wk_cu_enum cuMemHostGetDevicePointer_v2(wk_cu_address *address, void *host, unsigned int flags)
{
    allocation found = find((uintptr_t)host);
    if (current_device() < 0)
        return INVALID_CONTEXT;
    if (flags || found.origin != PINNED || !within(found.real, found.size, (uintptr_t)host))
        return INVALID_VALUE;
    *address = (uintptr_t)(found.address + ((char *)host - found.real));
    return SUCCESS;
}

/* Where the bytes are: NULL if they run past the end of an allocation. */
static char *resolve(wk_cu_address address, size_t size, const allocation *found)
{
    if (!found->size)
        return (char *)(uintptr_t)address; /* NOLINT(performance-no-int-to-ptr): the host's own */
    bool is_device = within(found->address, found->size, address);
    size_t offset = address - (uintptr_t)(is_device ? found->address : found->real);
    return size <= found->size - offset ? found->real + offset : NULL;
}

wk_cu_enum cuPointerGetAttribute(void *value, wk_cu_enum attribute, wk_cu_address address)
{
    allocation found = find(address);
    if (found.size && attribute == WK_CU_POINTER_ATTRIBUTE_IS_MANAGED)
        *(unsigned *)value = 0;
    else if (found.origin == PINNED && attribute == WK_CU_POINTER_ATTRIBUTE_HOST_POINTER)
        *(void **)value = resolve(address, 0, &found);
    else
        return INVALID_VALUE;
    return SUCCESS;
}

void *double_reach(int gpu, const void *address, size_t size)
{
    allocation found = find((uintptr_t)address);
    bool is_addressable = within(found.address, found.size, (uintptr_t)address) &&
                          (found.origin == PINNED || found.device == gpu);
    return is_addressable ? resolve((uintptr_t)address, size, &found) : NULL;
}

wk_cu_enum cuMemcpyAsync(wk_cu_address to, wk_cu_address from, size_t size,
                         struct CUstream_st *stream)
{
    allocation target = find(to);
    allocation source = find(from);
    char *real_to = resolve(to, size, &target);
    const char *real_from = resolve(from, size, &source);
    if (current_device() < 0)
        return INVALID_CONTEXT;
    if (stream != WK_CU_STREAM_PER_THREAD)
        return INVALID_HANDLE;
    if (!real_to || !real_from || pending_count == MAX_PENDING)
        return INVALID_VALUE;
    pending[pending_count].to = real_to;
    pending[pending_count].from = real_from;
    pending[pending_count++].size = size;
    return SUCCESS;
}

wk_cu_enum cuStreamSynchronize(struct CUstream_st *stream)
{
    if (current_device() < 0 || stream != WK_CU_STREAM_PER_THREAD)
        return current_device() < 0 ? INVALID_CONTEXT : INVALID_HANDLE;
    for (int i = 0; i < pending_count; i++)
        memmove(pending[i].to, pending[i].from, pending[i].size);
    pthread_mutex_lock(&lock);
    counts.copies += pending_count;
    pthread_mutex_unlock(&lock);
    pending_count = 0;
    return SUCCESS;
}

wk_cu_enum cuIpcGetMemHandle(struct CUipcMemHandle_st *handle, wk_cu_address address)
{
    allocation found = find(address);
    struct stat status;
    if (is_integrated())
        return NOT_SUPPORTED;
    if (!found.size || found.origin != DEVICE || fstat(found.file, &status) != 0)
        return INVALID_VALUE;
    memset(handle, 0, sizeof *handle);
    memcpy(handle, &(ipc_handle){HANDLE_MAGIC, getpid(), found.file, status.st_ino},
           sizeof(ipc_handle));
    return SUCCESS;
}

wk_cu_enum cuIpcOpenMemHandle_v2(wk_cu_address *address, struct CUipcMemHandle_st handle,
                                 unsigned int flags)
{
    ipc_handle given;
    memcpy(&given, &handle, sizeof given);
    if (is_integrated())
        return NOT_SUPPORTED;
    if (given.magic != HANDLE_MAGIC || flags != WK_CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS)
        return INVALID_VALUE;
    if (current_device() < 0 || given.process == getpid())
        return INVALID_CONTEXT;
    char path[64];
    (void)snprintf(path, sizeof path, "/proc/%d/fd/%d", given.process, given.file);
    struct stat status;
    if (stat(path, &status) != 0 || status.st_ino != given.inode)
        return INVALID_HANDLE;
    int file = open(path, O_RDWR | O_CLOEXEC);
    if (file < 0)
        return INVALID_HANDLE;
    *address = (uintptr_t)adopt(IMPORTED, file, (size_t)status.st_size)->address;
    return SUCCESS;
}

wk_cu_enum cuIpcCloseMemHandle(wk_cu_address address)
{
    return release(IMPORTED, address);
}
