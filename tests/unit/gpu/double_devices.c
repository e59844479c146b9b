/* double_devices.c: the double's GPUs, their contexts and their meters. */
#include "double_internal.h"

#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MAX_DEPTH 8

struct CUctx_st {
    char unused;
};

static struct CUctx_st contexts[MAX_DEVICES];
static _Thread_local struct CUctx_st *stack[MAX_DEPTH];
static _Thread_local int depth;

static long setting(const char *name, long usual)
{
    const char *text = getenv(name);
    return text ? strtol(text, NULL, 10) : usual;
}

static bool exists(int device)
{
    return device >= 0 && device < setting("DOUBLE_GPUS", 1) && device < MAX_DEVICES;
}

int current_device(void)
{
    return depth ? (int)(stack[depth - 1] - contexts) : -1;
}

bool is_integrated(void)
{
    return setting("DOUBLE_INTEGRATED", 0);
}

size_t device_bytes(void)
{
    return (size_t)setting("DOUBLE_BYTES", 1L << 30);
}

wk_cu_enum cuInit(unsigned int flags)
{
    return flags ? INVALID_VALUE : exists(0) ? SUCCESS : NO_DEVICE;
}

wk_cu_enum cuGetErrorString(wk_cu_enum error, const char **text)
{
    *text = error == OUT_OF_MEMORY ? "out of memory"
            : error == NO_DEVICE   ? "no device"
                                   : "refused by the double";
    return SUCCESS;
}

wk_cu_enum cuDeviceGetCount(int *count)
{
    for (*count = 0; exists(*count);)
        ++*count;
    return SUCCESS;
}

wk_cu_enum cuDeviceGet(int *device, int ordinal)
{
    *device = ordinal;
    return exists(ordinal) ? SUCCESS : INVALID_DEVICE;
}

wk_cu_enum cuDeviceGetName(char *name, int capacity, int device)
{
    (void)snprintf(name, (size_t)capacity, "Double %d", device);
    return SUCCESS;
}

wk_cu_enum cuDeviceGetUuid_v2(struct CUuuid_st *uuid, int device)
{
    for (int i = 0; i < WK_CUDA_UUID_BYTES; i++)
        uuid->bytes[i] = (char)(i < WK_CUDA_UUID_BYTES - 1 ? 0xa0 + i : device);
    return SUCCESS;
}

/* GPU 0 has compute capability 8.7, and each further one a major number less. */
wk_cu_enum cuDeviceGetAttribute(int *value, wk_cu_enum attribute, int device)
{
    switch (attribute) {
    case WK_CU_DEVICE_ATTRIBUTE_INTEGRATED:
        *value = is_integrated();
        return SUCCESS;
    case WK_CU_DEVICE_ATTRIBUTE_CAN_MAP_HOST_MEMORY:
        *value = 1;
        return SUCCESS;
    case WK_CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR:
        *value = 8 - device;
        return SUCCESS;
    case WK_CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR:
        *value = 7;
        return SUCCESS;
    default:
        return INVALID_VALUE;
    }
}

wk_cu_enum cuDevicePrimaryCtxRetain(struct CUctx_st **context, int device)
{
    if (!exists(device))
        return INVALID_DEVICE;
    *context = &contexts[device];
    return SUCCESS;
}

wk_cu_enum cuCtxPushCurrent_v2(struct CUctx_st *context)
{
    if (!context || depth == MAX_DEPTH)
        return INVALID_CONTEXT;
    stack[depth++] = context;
    return SUCCESS;
}

wk_cu_enum cuCtxPopCurrent_v2(struct CUctx_st **context)
{
    if (!depth)
        return INVALID_CONTEXT;
    *context = stack[--depth];
    return SUCCESS;
}

/* ---- NVML. Its handle of a GPU is the address of the context. ---- */

wk_cu_enum nvmlInit_v2(void)
{
    return is_integrated() ? NOT_SUPPORTED : SUCCESS;
}

wk_cu_enum nvmlDeviceGetHandleByUUID(const char *uuid, struct nvmlDevice_st **device)
{
    static const char stem[] = "GPU-a0a1a2a3-a4a5-a6a7-a8a9-aaabacadae0";
    if (strlen(uuid) != sizeof stem || strncmp(uuid, stem, sizeof stem - 1) != 0 ||
        !exists(uuid[sizeof stem - 1] - '0'))
        return INVALID_VALUE;
    *device = (struct nvmlDevice_st *)&contexts[uuid[sizeof stem - 1] - '0'];
    return SUCCESS;
}

static int number_of(const struct nvmlDevice_st *device)
{
    return (int)((const struct CUctx_st *)device - contexts);
}

wk_cu_enum nvmlDeviceGetUtilizationRates(struct nvmlDevice_st *device,
                                         struct nvmlUtilization_st *percent)
{
    *percent = (struct nvmlUtilization_st){.gpu = 25 * (unsigned)(number_of(device) + 1)};
    return SUCCESS;
}

wk_cu_enum nvmlDeviceGetMemoryInfo(struct nvmlDevice_st *device, struct nvmlMemory_st *bytes)
{
    size_t used = used_bytes(number_of(device));
    *bytes = (struct nvmlMemory_st){device_bytes(), device_bytes() - used, used};
    return SUCCESS;
}

wk_cu_enum nvmlDeviceGetPowerUsage(struct nvmlDevice_st *device, unsigned int *milliwatts)
{
    (void)device;
    *milliwatts = 12500;
    return SUCCESS;
}

/* As on many real ones, only the first GPU knows its limit. */
wk_cu_enum nvmlDeviceGetPowerManagementLimit(struct nvmlDevice_st *device, unsigned int *milliwatts)
{
    *milliwatts = 70000;
    return number_of(device) ? NOT_SUPPORTED : SUCCESS;
}

/* Each reading is two joules after the last. */
wk_cu_enum nvmlDeviceGetTotalEnergyConsumption(struct nvmlDevice_st *device,
                                               unsigned long long *millijoules)
{
    static atomic_ullong readings[MAX_DEVICES];
    *millijoules = 1000000 + 2000 * readings[number_of(device)]++;
    return SUCCESS;
}
