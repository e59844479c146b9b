/* driver.h: what the files of this folder share. */
#pragma once

#include "gpu/gpu.h"

/* Filled in once wk_gpu_count has returned more than 0. */
extern wk_cuda_api wk_cuda;

/* NULL for success. Otherwise "cannot WHAT on GPU ID", and the driver's words. */
WK_NODISCARD wk_error *wk_gpu_result(wk_cu_enum result, int64_t id, const char *what);

/* Opens the library that the variable names, or else the usual one, and puts the address of each
 * name into the table. It stays open. */
WK_NODISCARD wk_error *wk_gpu_open_library(const char *variable, const char *usual,
                                           const char *const *names, size_t count, void *table);

#define WK_DRIVER_NAME(name, parameters) #name,
