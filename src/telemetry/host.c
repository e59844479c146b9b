/* host.c: reads /proc/stat and /proc/meminfo. What cannot be read keeps its last value. */
#include "telemetry/host.h"

#include "base/clock.h"
#include "base/file.h"
#include "telemetry/prometheus.h"

#define MAX_FILE_BYTES ((size_t)4 << 20)

static void sample_cpu(wk_host_metrics *host)
{
    enum {
        USER,
        NICE,
        SYSTEM,
        IDLE,
        IOWAIT,
        IRQ,
        SOFTIRQ,
        STEAL,
        FIELD_COUNT
    };
    wk_buf text = {0};
    wk_error_free(wk_file_read("/proc/stat", MAX_FILE_BYTES, &text));
    const char *line = wk_buf_text(&text);
    char *at = strncmp(line, "cpu ", 4) == 0 ? text.ptr + 4 : NULL;
    uint64_t busy = 0;
    uint64_t total = 0;
    for (int field = USER; at && field < FIELD_COUNT; field++) {
        uint64_t ticks = strtoull(at, &at, 10);
        total += ticks;
        busy += field == IDLE || field == IOWAIT ? 0 : ticks;
    }
    wk_buf_fini(&text);
    if (total <= host->total_ticks || busy < host->busy_ticks)
        return;
    double share = (double)(busy - host->busy_ticks) / (double)(total - host->total_ticks);
    host->utilization = WK_MIN(share, 1.0);
    host->busy_ticks = busy;
    host->total_ticks = total;
}

static double bytes_of(const char *meminfo, const char *key)
{
    const char *found = strstr(meminfo, key);
    return found ? (double)strtoull(found + strlen(key), NULL, 10) * 1024 : 0;
}

static void sample_memory(wk_host_metrics *host)
{
    wk_buf text = {0};
    wk_error_free(wk_file_read("/proc/meminfo", MAX_FILE_BYTES, &text));
    double total = bytes_of(wk_buf_text(&text), "MemTotal:");
    if (total > 0) {
        host->memory_total_bytes = total;
        host->memory_used_bytes = total - bytes_of(wk_buf_text(&text), "MemAvailable:");
    }
    wk_buf_fini(&text);
}

void wk_host_metrics_init(wk_host_metrics *host, uint64_t interval_ms)
{
    *host = (wk_host_metrics){.lock = PTHREAD_MUTEX_INITIALIZER, .interval_ms = interval_ms};
    sample_cpu(host);
    host->utilization = 0;
}

void wk_host_metrics_fini(wk_host_metrics *host)
{
    pthread_mutex_destroy(&host->lock);
}

static void write_gauge(wk_buf *out, const char *name, const char *help, double value)
{
    wk_prometheus_family(out, name, "gauge", help);
    wk_prometheus_sample(out, name, "", NULL, 0, value);
}

void wk_host_metrics_write(wk_host_metrics *host, wk_buf *out)
{
    pthread_mutex_lock(&host->lock);
    uint64_t now_ns = wk_now_ns();
    if (!host->sampled_ns || now_ns >= wk_time_after(host->sampled_ns, host->interval_ms, WK_MS)) {
        host->sampled_ns = now_ns;
        sample_cpu(host);
        sample_memory(host);
    }
    write_gauge(out, "nv_cpu_utilization", "Busy share of the machine's CPUs, from 0 to 1",
                host->utilization);
    write_gauge(out, "nv_cpu_memory_total_bytes", "The machine's memory", host->memory_total_bytes);
    write_gauge(out, "nv_cpu_memory_used_bytes", "The machine's memory that is not available",
                host->memory_used_bytes);
    pthread_mutex_unlock(&host->lock);
}
