/* meter.c: see meter.h. Every NVML call gives 0 for success. */
#include "gpu/meter.h"

#include "gpu/driver.h"

#include <math.h>
#include <pthread.h>

static pthread_once_t once = PTHREAD_ONCE_INIT;
static wk_nvml_api nvml;
static struct nvmlDevice_st *handles[WK_MAX_GPUS]; /* NVML numbers the GPUs in its own way */

static void start(void)
{
    static const char *const names[] = {WK_NVML_CALLS(WK_DRIVER_NAME)};
    wk_error *err = wk_gpu_open_library("WHELK_NVML_LIBRARY", "libnvidia-ml.so.1", names,
                                        WK_COUNT_OF(names), &nvml);
    bool is_open = !err && nvml.nvmlInit_v2() == 0;
    wk_error_free(err);
    for (int id = 0; is_open && id < wk_gpu_count(); id++)
        if (nvml.nvmlDeviceGetHandleByUUID(wk_gpu_get(id)->uuid, &handles[id]) != 0)
            handles[id] = NULL;
}

static void ask_nvml(struct nvmlDevice_st *handle, wk_gpu_reading *out)
{
    struct nvmlUtilization_st percent;
    struct nvmlMemory_st bytes;
    unsigned milliwatts;
    unsigned long long millijoules;
    if (nvml.nvmlDeviceGetUtilizationRates(handle, &percent) == 0)
        out->utilization = percent.gpu / 100.0;
    if (nvml.nvmlDeviceGetMemoryInfo(handle, &bytes) == 0) {
        out->total_bytes = (double)bytes.total;
        out->used_bytes = (double)bytes.used;
    }
    if (nvml.nvmlDeviceGetPowerUsage(handle, &milliwatts) == 0)
        out->watts = milliwatts / 1000.0;
    if (nvml.nvmlDeviceGetPowerManagementLimit(handle, &milliwatts) == 0)
        out->limit_watts = milliwatts / 1000.0;
    if (nvml.nvmlDeviceGetTotalEnergyConsumption(handle, &millijoules) == 0)
        out->joules = (double)millijoules / 1000;
}

wk_gpu_reading wk_gpu_read(int id)
{
    wk_gpu_reading reading = {NAN, NAN, NAN, NAN, NAN, NAN};
    pthread_once(&once, start);
    if (handles[id])
        ask_nvml(handles[id], &reading);
    if (!isnan(reading.total_bytes) || !wk_gpu_is_in_use(id))
        return reading;
    size_t used = 0;
    size_t total = 0;
    wk_error *err = wk_gpu_memory_use(id, &used, &total);
    if (!err) {
        reading.total_bytes = (double)total;
        reading.used_bytes = (double)used;
    }
    wk_error_free(err);
    return reading;
}
