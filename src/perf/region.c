/* region.c: see region.h. */
#include "perf/region.h"

#include "base/clock.h"
#include "gpu/driver.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#define GPU 0
#define IN_USE_PATIENCE_NS (3 * WK_SECOND)
#define IN_USE_PAUSE_US 10000

/* The pages are claimed first, so that a full /dev/shm is no SIGBUS. */
static wk_error *open_file(wk_perf_region *region)
{
    uint64_t size = region->facts.size;
    (void)snprintf(region->key, sizeof region->key, "/%s", region->name);
    region->facts.key = region->key;
    int fd = shm_open(region->key, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    int reason = fd < 0 ? errno : posix_fallocate(fd, 0, (off_t)size);
    if (!reason) {
        char *bytes = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
        if (bytes == MAP_FAILED)
            reason = errno;
        else
            region->bytes = bytes;
    }
    if (fd >= 0)
        close(fd);
    if (!reason)
        return NULL;
    if (fd >= 0)
        shm_unlink(region->key);
    return wk_errorf(WK_UNAVAILABLE,
                     "cannot make %" PRIu64 " bytes of shared memory in /dev/shm: %s", size,
                     strerror(reason));
}

static void release(wk_perf_region *region)
{
    if (region->bytes && region->facts.key) {
        munmap(region->bytes, region->facts.size);
        shm_unlink(region->key);
    } else if (region->bytes) {
        wk_gpu_free(GPU, region->bytes);
    }
    region->bytes = NULL;
}

wk_error *wk_perf_region_open(wk_perf_region *region, wk_perf_memory kind, uint64_t size)
{
    (void)snprintf(region->name, sizeof region->name, "perf_client_%d_%" PRIx64, (int)getpid(),
                   wk_unix_ns());
    region->facts = (wk_client_region){.name = region->name, .size = size};
    if (kind == WK_PERF_SYSTEM_MEMORY)
        return open_file(region);
    void *bytes = NULL;
    WK_TRY(wk_error_wrap(wk_gpu_allocate(GPU, size, &bytes), "--shared-memory cuda"));
    region->bytes = bytes;
    return NULL;
}

wk_error *wk_perf_region_write(wk_perf_region *region, uint64_t offset, wk_str data)
{
    if (!data.len)
        return NULL;
    if (!region->facts.key)
        return wk_gpu_copy(GPU, region->bytes + offset, data.ptr, data.len);
    memcpy(region->bytes + offset, data.ptr, data.len);
    return NULL;
}

/* A server never calls this function of the driver's, so it is not among wk_cuda. */
static wk_error *export_handle(const wk_perf_region *region, struct CUipcMemHandle_st *out)
{
    wk_cu_enum (*get_handle)(struct CUipcMemHandle_st * handle, wk_cu_address address);
    WK_TRY(wk_gpu_open_library("WHELK_CUDA_LIBRARY", "libcuda.so.1",
                               (const char *const[]){"cuIpcGetMemHandle"}, 1, (void *)&get_handle));
    WK_TRY(wk_gpu_enter(GPU));
    wk_cu_enum result = get_handle(out, (uintptr_t)region->bytes);
    wk_gpu_leave();
    wk_error *err = wk_gpu_result(result, GPU, "get a CUDA IPC handle");
    return wk_gpu_get(GPU)->is_integrated
               ? wk_error_append(err, "; on an integrated GPU, use --shared-memory system")
               : err;
}

wk_error *wk_perf_region_register(wk_perf_region *region, wk_client *client)
{
    wk_client_region facts = region->facts;
    struct CUipcMemHandle_st handle;
    if (!facts.key) {
        WK_TRY(export_handle(region, &handle));
        facts.cuda_handle = (wk_str){handle.reserved, sizeof handle.reserved};
    }
    wk_error *err = wk_client_register_region(client, &facts);
    region->registered = !err;
    /* The server has the file open by now, so even a client that is killed leaves none. */
    if (facts.key)
        release(region);
    return wk_error_wrap(err, "the server, which must %s, did not take the shared memory",
                         facts.key ? "run as this user and share this /dev/shm"
                                   : "have the same GPU 0 as this client");
}

/* Triton holds a region for a moment after its reply, and refuses to unregister it meanwhile. */
static wk_error *unregister(const wk_perf_region *region, wk_client *client)
{
    for (uint64_t deadline_ns = wk_now_ns() + IN_USE_PATIENCE_NS;; usleep(IN_USE_PAUSE_US)) {
        wk_error *err = wk_client_unregister_region(client, &region->facts);
        if (!err || !strstr(err->message, "currently in use") || wk_now_ns() >= deadline_ns)
            return err;
        wk_error_free(err);
    }
}

wk_error *wk_perf_region_close(wk_perf_region *region, wk_client *client)
{
    wk_error *err = NULL;
    if (region->registered)
        err = wk_error_wrap(unregister(region, client), "cannot unregister the shared memory '%s'",
                            region->name);
    region->registered = false;
    release(region);
    return err;
}
