/* import.h: another process's GPU memory, opened by its CUDA IPC handle. Thread: any. */
#pragma once

#include "base/str.h"
#include "gpu/gpu.h"

#include <stdatomic.h>

typedef struct wk_import {
    char *data;
    int64_t gpu;
    char handle[WK_CUDA_HANDLE_BYTES];
    atomic_size_t references;
} wk_import;

/* Fails unless the allocation has `size` bytes. The caller gets one reference. */
WK_NODISCARD wk_error *wk_import_new(wk_str handle, int64_t gpu, uint64_t size, wk_import **out);

/* Both accept NULL. */
wk_import *wk_import_ref(wk_import *import);
void wk_import_unref(wk_import *import);
