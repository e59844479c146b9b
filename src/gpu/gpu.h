/* gpu.h: the machine's GPUs and their memory, through the CUDA driver. The first call opens the
 * driver, and a GPU's first use retains its primary context, which a program that uses CUDA's
 * runtime shares. Both last as long as the process. Thread: any. */
#pragma once

#include "base/error.h"
#include "gpu/driver_api.h"

#define WK_MAX_GPUS 64

/* A set of GPUs: bit N stands for GPU N. */
typedef uint64_t wk_gpu_set;

typedef struct {
    char name[128];
    char uuid[48]; /* as nvidia-smi shows it */
    int major;     /* its compute capability */
    int minor;
    bool is_integrated; /* it shares the host's memory, and can map it */
} wk_gpu;

int wk_gpu_count(void);

/* Why the count is 0, such as "there is no CUDA driver". */
const char *wk_gpu_absence(void);

/* NULL if there is none of this number. */
const wk_gpu *wk_gpu_get(int64_t id);

/* Says why, if there is none of this number. Every call below checks it too. */
WK_NODISCARD wk_error *wk_gpu_check(int64_t id);

/* Makes the GPU's context the thread's, until wk_gpu_leave restores the one that it had. The calls
 * below do this for themselves. */
WK_NODISCARD wk_error *wk_gpu_enter(int64_t id);
void wk_gpu_leave(void);

WK_NODISCARD wk_error *wk_gpu_allocate(int64_t id, size_t size, void **out);
void wk_gpu_free(int64_t id, void *data);

/* Host memory that every GPU can reach. */
WK_NODISCARD wk_error *wk_gpu_allocate_pinned(int64_t id, size_t size, void **out);
void wk_gpu_free_pinned(int64_t id, void *data);

/* Either side may be the host or any GPU. It follows the work of the GPU's default stream, and has
 * finished when this returns. */
WK_NODISCARD wk_error *wk_gpu_copy(int64_t id, void *to, const void *from, size_t size);

/* On an integrated GPU, mapped memory has an address for each side, and these give the one for the
 * other. NULL for any other memory or GPU. */
void *wk_gpu_host_view(int64_t id, const void *on_gpu);
void *wk_gpu_device_view(int64_t id, const void *pinned);

/* By all processes. */
WK_NODISCARD wk_error *wk_gpu_memory_use(int64_t id, size_t *used, size_t *total);

/* Whether wk_gpu_memory_use would do without creating a context. */
bool wk_gpu_is_in_use(int64_t id);

/* Another process's allocation, by its CUDA IPC handle, and the size that it has from *data on. */
WK_NODISCARD wk_error *wk_gpu_open_shared(int64_t id, const char handle[WK_CUDA_HANDLE_BYTES],
                                          void **data, size_t *size);
void wk_gpu_close_shared(int64_t id, void *data);
