/* memory.h: memory of each type for memory_types.c. A real program would use cudaMalloc,
 * cudaHostAlloc and cudaMemcpy. This one opens the driver, so that it builds without CUDA. */
#pragma once

#include <triton/core/tritonserver.h>

/* All are for GPU 0, and end the program if they fail. */
void *memory_new(TRITONSERVER_MemoryType type, size_t size);
void memory_free(TRITONSERVER_MemoryType type, void *data);

/* One side is of `type`, and the other is the CPU's. */
void memory_copy(TRITONSERVER_MemoryType type, void *to, const void *from, size_t size);
