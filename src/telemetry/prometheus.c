/* prometheus.c: see prometheus.h. */
#include "telemetry/prometheus.h"

#include <math.h>
#include <stdio.h>

bool wk_tag_name_is_valid(const char *name)
{
    static const char allowed[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_0123456789";
    return name[0] != '_' && name[strspn(name, allowed)] == '\0';
}

static void add_escaped(wk_buf *out, const char *text, bool quoted)
{
    for (wk_str rest = wk_str_of(text); rest.len;) {
        size_t length = wk_utf8_length(rest);
        if (length == 0)
            wk_buf_add_text(out, "\xef\xbf\xbd"); /* one bad byte would fail the whole scrape */
        else if (*rest.ptr == '\n')
            wk_buf_add_text(out, "\\n");
        else if (*rest.ptr == '\\' || (quoted && *rest.ptr == '"'))
            wk_buf_add(out, (char[]){'\\', *rest.ptr}, 2);
        else
            wk_buf_add(out, rest.ptr, length);
        length = WK_MAX(length, 1);
        rest = (wk_str){rest.ptr + length, rest.len - length};
    }
}

void wk_prometheus_family(wk_buf *out, const char *name, const char *type, const char *help)
{
    wk_buf_addf(out, "# HELP %s ", name);
    add_escaped(out, help, false);
    wk_buf_addf(out, "\n# TYPE %s %s\n", name, type);
}

wk_prometheus_number wk_prometheus_number_text(double value)
{
    wk_prometheus_number number = {{0}};
    if (!isfinite(value)) {
        stpcpy(number.text, isnan(value) ? "Nan" : value > 0 ? "+Inf" : "-Inf");
    } else if (fabs(value) < 0x1p63 && value == trunc(value)) {
        wk_print_i64(number.text, (int64_t)value);
    } else {
        for (int digits = 15; digits <= 17; digits++) {
            snprintf(number.text, sizeof number.text, "%.*g", digits, value);
            if (strtod(number.text, NULL) == value)
                break;
        }
        char *comma = strchr(number.text, ',');
        if (comma)
            *comma = '.';
    }
    return number;
}

void wk_prometheus_sample(wk_buf *out, const char *name, const char *suffix, const wk_label *labels,
                          size_t label_count, double value)
{
    wk_buf_add_text(out, name);
    wk_buf_add_text(out, suffix);
    for (size_t i = 0; i < label_count; i++) {
        wk_buf_add_char(out, i ? ',' : '{');
        wk_buf_add_text(out, labels[i].name);
        wk_buf_add_text(out, "=\"");
        add_escaped(out, labels[i].value, true);
        wk_buf_add_char(out, '"');
    }
    wk_buf_addf(out, "%s %s\n", label_count ? "}" : "", wk_prometheus_number_text(value).text);
}

void wk_prometheus_histogram(wk_buf *out, const char *name, wk_label *labels, size_t label_count,
                             const double *bounds, size_t bound_count, const uint64_t *counts,
                             double sum)
{
    uint64_t total = 0;
    for (size_t i = 0; i <= bound_count; i++)
        total += counts[i];
    wk_prometheus_sample(out, name, "_count", labels, label_count, (double)total);
    wk_prometheus_sample(out, name, "_sum", labels, label_count, sum);
    total = 0;
    for (size_t i = 0; i <= bound_count; i++) {
        total += counts[i];
        wk_prometheus_number bound =
            wk_prometheus_number_text(i < bound_count ? bounds[i] : INFINITY);
        labels[label_count] = (wk_label){"le", bound.text};
        wk_prometheus_sample(out, name, "_bucket", labels, label_count + 1, (double)total);
    }
    labels[label_count] = (wk_label){0};
}
