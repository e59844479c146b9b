/* double.h: a stand-in for NVIDIA's driver and NVML, for machines without a GPU.
 *
 * It is stricter than the real one. A device address faults if the host touches it, a call without
 * a context fails, a copy must lie within one allocation, and it happens only when its stream is
 * synchronized. Mapped memory has a device address that differs from its host address.
 *
 *   DOUBLE_GPUS        how many; 1 by default
 *   DOUBLE_INTEGRATED  1 for a Jetson: memory can be mapped, and there is neither IPC nor NVML
 *   DOUBLE_BYTES       of each GPU; 1 GiB by default */
#pragma once

#include "gpu/driver_api.h"

#define DOUBLE_API __attribute__((visibility("default")))

/* What only a client calls. */
#define DOUBLE_CLIENT_CALLS(X)                                                                     \
    X(cuIpcGetMemHandle, (struct CUipcMemHandle_st * handle, wk_cu_address address))

#ifndef WK_WITH_MAKERS_HEADERS
#define DOUBLE_DECLARE(name, parameters) DOUBLE_API wk_cu_enum name parameters;
WK_CUDA_CALLS(DOUBLE_DECLARE)
WK_NVML_CALLS(DOUBLE_DECLARE)
DOUBLE_CLIENT_CALLS(DOUBLE_DECLARE)
#endif

typedef struct {
    long copies;
    long allocations; /* ever, of either kind */
    long live;        /* allocations and open IPC handles now */
} double_counts;

DOUBLE_API double_counts double_count(void);

/* For a stand-in for an engine: where these bytes of this GPU's memory really are. NULL if the GPU
 * cannot address them. */
DOUBLE_API void *double_reach(int gpu, const void *address, size_t size);
