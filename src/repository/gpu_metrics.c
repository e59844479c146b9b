/* gpu_metrics.c: see gpu_metrics.h. The GPUs are read when the metrics are asked for. */
#include "repository/gpu_metrics.h"

#include "gpu/meter.h"
#include "model/blocks.h"
#include "telemetry/prometheus.h"

#include <math.h>
#include <stdatomic.h>

static const struct {
    const char *name;
    const char *type;
    const char *help;
    size_t offset;
} families[] = {
    {"nv_gpu_utilization", "gauge", "The share of recent time that the GPU was busy, from 0 to 1",
     offsetof(wk_gpu_reading, utilization)},
    {"nv_gpu_memory_total_bytes", "gauge", "The size of the GPU's memory",
     offsetof(wk_gpu_reading, total_bytes)},
    {"nv_gpu_memory_used_bytes", "gauge", "What all processes use of the GPU's memory",
     offsetof(wk_gpu_reading, used_bytes)},
    {"nv_gpu_power_usage", "gauge", "Watts that the GPU draws", offsetof(wk_gpu_reading, watts)},
    {"nv_gpu_power_limit", "gauge", "Watts that the GPU may draw",
     offsetof(wk_gpu_reading, limit_watts)},
    {"nv_energy_consumption", "counter", "Joules that the GPU has used since it was first asked",
     offsetof(wk_gpu_reading, joules)},
};

static void write_gauge(wk_buf *out, const char *name, const char *help, uint64_t value)
{
    wk_prometheus_family(out, name, "gauge", help);
    wk_prometheus_sample(out, name, "", NULL, 0, (double)value);
}

static void write_family(wk_buf *out, size_t index, const wk_gpu_reading *readings, int count)
{
    bool is_announced = false;
    for (int id = 0; id < count; id++) {
        double value;
        memcpy(&value, (const char *)&readings[id] + families[index].offset, sizeof value);
        if (isnan(value))
            continue;
        if (!is_announced)
            wk_prometheus_family(out, families[index].name, families[index].type,
                                 families[index].help);
        is_announced = true;
        wk_label label = {"gpu_uuid", wk_gpu_get(id)->uuid};
        wk_prometheus_sample(out, families[index].name, "", &label, 1, value);
    }
}

void wk_gpu_metrics_write(wk_gpu_metrics *metrics, const wk_options *options, wk_buf *out)
{
    uint64_t total;
    uint64_t used;
    wk_blocks_measure_pinned(&total, &used);
    write_gauge(out, "nv_pinned_memory_pool_total_bytes",
                "The most that the pinned pool may hold; 0 without a GPU", total);
    write_gauge(out, "nv_pinned_memory_pool_used_bytes", "What tensors use of it now", used);

    int count = options->gpu_metrics ? wk_gpu_count() : 0;
    wk_gpu_reading readings[WK_MAX_GPUS];
    for (int id = 0; id < count; id++) {
        readings[id] = wk_gpu_read(id);
        double first = 0;
        if (!isnan(readings[id].joules) &&
            atomic_compare_exchange_strong(&metrics->first_joules[id], &first, readings[id].joules))
            first = readings[id].joules;
        readings[id].joules -= first;
    }
    for (size_t i = 0; i < WK_COUNT_OF(families); i++)
        write_family(out, i, readings, count);
}
