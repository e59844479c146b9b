/* memory.c: see memory.h. */
#include "memory.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define PORTABLE_AND_MAPPED 3U
#define THIS_THREADS_STREAM ((void *)2)

static void *driver;
static void *context;

/* Calls the driver's function of this name and these parameters. Addresses are 64-bit. */
/* NOLINTBEGIN(bugprone-macro-parentheses): parameters is a list in parentheses */
#define CALL(name, parameters, ...)                                                                \
    do {                                                                                           \
        unsigned(*function) parameters;                                                            \
        void *symbol = dlsym(driver, name);                                                        \
        memcpy((void *)&function, (void *)&symbol, sizeof symbol);                                 \
        if (!symbol || function(__VA_ARGS__) != 0)                                                 \
            fail(name " failed");                                                                  \
    } while (0)
/* NOLINTEND(bugprone-macro-parentheses) */

static void fail(const char *what)
{
    fprintf(stderr, "error: %s; only CPU memory works without a GPU\n", what);
    _Exit(EXIT_FAILURE);
}

static void open_driver(void)
{
    int device = 0;
    if (!(driver = dlopen("libcuda.so.1", RTLD_NOW)))
        fail(dlerror());
    CALL("cuInit", (unsigned), 0);
    CALL("cuDeviceGet", (int *, int), &device, 0);
    CALL("cuDevicePrimaryCtxRetain", (void **, int), &context, device);
}

/* Callbacks come on the server's threads, where no context is current. */
static void enter(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, open_driver);
    CALL("cuCtxPushCurrent_v2", (void *), context);
}

static void leave(void)
{
    void *left;
    CALL("cuCtxPopCurrent_v2", (void **), &left);
}

void *memory_new(TRITONSERVER_MemoryType type, size_t size)
{
    void *data = NULL;
    if (type == TRITONSERVER_MEMORY_CPU)
        return malloc(size);
    enter();
    if (type == TRITONSERVER_MEMORY_GPU)
        CALL("cuMemAlloc_v2", (void **, size_t), &data, size);
    else
        CALL("cuMemHostAlloc", (void **, size_t, unsigned), &data, size, PORTABLE_AND_MAPPED);
    leave();
    return data;
}

void memory_free(TRITONSERVER_MemoryType type, void *data)
{
    if (type == TRITONSERVER_MEMORY_CPU) {
        free(data);
        return;
    }
    enter();
    if (type == TRITONSERVER_MEMORY_GPU)
        CALL("cuMemFree_v2", (void *), data);
    else
        CALL("cuMemFreeHost", (void *), data);
    leave();
}

void memory_copy(TRITONSERVER_MemoryType type, void *to, const void *from, size_t size)
{
    if (type != TRITONSERVER_MEMORY_GPU) {
        memcpy(to, from, size);
        return;
    }
    enter();
    CALL("cuMemcpyAsync", (void *, const void *, size_t, void *), to, from, size,
         THIS_THREADS_STREAM);
    CALL("cuStreamSynchronize", (void *), THIS_THREADS_STREAM);
    leave();
}
