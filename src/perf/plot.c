/* plot.c: see plot.h. */
#include "perf/plot.h"

#include <math.h>

#define TICKS 6 /* at most, apart from 0 */

wk_axis wk_axis_plain(double most, double from, double to)
{
    static const double factors[] = {1, 2, 2.5, 5, 10};
    most = fmax(most, 1e-6);
    double power = pow(10, floor(log10(most / TICKS)));
    size_t i = 0;
    while (i + 1 < WK_COUNT_OF(factors) && factors[i] * power * TICKS < most)
        i++;
    double step = factors[i] * power;
    return (wk_axis){false, 0, step, (int)ceil(most / step - 1e-9), from, to};
}

wk_axis wk_axis_logarithmic(double least, double most, double from, double to)
{
    double first = floor(log10(least));
    return (wk_axis){true, first, 1, (int)(ceil(log10(most)) - first), from, to};
}

double wk_axis_place(const wk_axis *a, double value)
{
    double scaled = a->logarithmic ? log10(fmax(value, 1)) : value;
    return a->from + (a->to - a->from) * (scaled - a->first) / (a->step * a->steps);
}

double wk_axis_tick(const wk_axis *a, int index)
{
    double scaled = a->first + index * a->step;
    return a->logarithmic ? pow(10, scaled) : scaled;
}

void wk_plot_text(wk_buf *out, const char *style, double x, double y, const char *text)
{
    wk_buf_addf(out, "<text class=\"%s\" x=\"%.1f\" y=\"%.1f\">%s</text>\n", style, x, y, text);
}

void wk_plot_rule(wk_buf *out, const char *style, double x1, double y1, double x2, double y2)
{
    wk_buf_addf(out, "<path class=\"%s\" d=\"M%.1f %.1fL%.1f %.1f\"/>\n", style, x1, y1, x2, y2);
}

void wk_plot_escape(wk_buf *out, wk_str text)
{
    while (text.len) {
        size_t size = wk_utf8_length(text);
        unsigned char c = (unsigned char)text.ptr[0];
        if (size == 0 || c < ' ' || c == 0x7f)
            wk_buf_add_text(out, "&#xfffd;");
        else if (strchr("<>&\"'", c))
            wk_buf_addf(out, "&#%d;", c);
        else
            wk_buf_add(out, text.ptr, size);
        size = WK_MAX(size, (size_t)1);
        text = (wk_str){text.ptr + size, text.len - size};
    }
}
