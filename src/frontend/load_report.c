/* load_report.c: see load_report.h. */
#include "frontend/load_report.h"

#include "frontend/number.h"
#include "frontend/number_print.h"

#include <math.h>

#define SERIES_START "nv_trt_llm_kv_cache_block_metrics{"
#define LABEL(value) WK_STR("kv_cache_block_type=\"" value "\"")

/* The value of the last series with this label; negative if there is none that is a count. */
static double find_figure(wk_str metrics, wk_str label)
{
    double figure = -1;
    while (metrics.len) {
        wk_str line = wk_str_cut(&metrics, '\n');
        if (!wk_str_starts(line, WK_STR(SERIES_START)) ||
            !memmem(line.ptr, line.len, label.ptr, label.len))
            continue;
        const char *space = memrchr(line.ptr, ' ', line.len);
        wk_number number;
        uint64_t bits;
        if (space && wk_number_scan(space + 1, line.ptr + line.len, &number) &&
            wk_number_to_fp64(&number, &bits))
            memcpy(&figure, &bits, sizeof figure);
    }
    return isfinite(figure) ? figure : -1;
}

void wk_load_report_write(wk_str format, wk_str metrics, wk_buf *out)
{
    double tokens_per_block = find_figure(metrics, LABEL("tokens_per"));
    double used_blocks = find_figure(metrics, LABEL("used"));
    double max_blocks = find_figure(metrics, LABEL("max"));
    if (tokens_per_block < 0 || used_blocks < 0 || max_blocks < 0)
        return;
    double utilization = max_blocks > 0 ? used_blocks / max_blocks : 0;
    double capacity = floor(max_blocks * tokens_per_block);

    if (wk_str_eq(format, WK_STR("text"))) {
        wk_buf_addf(out,
                    "TEXT named_metrics.kv_cache_utilization=%f, "
                    "named_metrics.max_token_capacity=%.0f",
                    utilization, capacity);
    } else if (wk_str_eq(format, WK_STR("json"))) {
        char digits[WK_PRINT_ROOM];
        int length = (int)(wk_put_real(digits, utilization) - digits);
        wk_buf_addf(out,
                    "JSON {\"named_metrics\":{\"kv_cache_utilization\":%.*s,"
                    "\"max_token_capacity\":%.0f}}",
                    length, digits, capacity);
    }
}
