/* number.c: see number.h. */
#include "config/number.h"

#include "base/real.h"

#include <float.h>
#include <locale.h>
#include <stdio.h>

bool wk_number_fit(const wk_field *field, bool negative, uint64_t magnitude, wk_value *out)
{
    uint64_t largest = wk_field_size(field) == sizeof(uint64_t) ? UINT64_MAX : UINT32_MAX;
    out->natural = negative ? -magnitude : magnitude;
    if (wk_field_kind_of(field) == WK_FIELD_UNSIGNED)
        return magnitude <= (negative ? 0 : largest);
    return magnitude <= largest / 2 + negative;
}

const char *wk_number_range(const wk_field *field)
{
    bool wide = wk_field_size(field) == sizeof(uint64_t);
    if (wk_field_kind_of(field) == WK_FIELD_UNSIGNED)
        return wide ? "0 to 18446744073709551615" : "0 to 4294967295";
    return wide ? "-9223372036854775808 to 9223372036854775807" : "-2147483648 to 2147483647";
}

bool wk_number_read_real(const char *text, double *out)
{
    char *end;
    *out = wk_strtod(text, &end);
    return end != text && *end == '\0';
}

void wk_number_write_real(const wk_field *field, double value, wk_buf *out)
{
    bool single = field->type == PROTOBUF_C_TYPE_FLOAT;
    char text[32];
    /* A program that embeds the library may have chosen a decimal comma. */
    locale_t previous = uselocale(newlocale(LC_ALL_MASK, "C", (locale_t)0));
    snprintf(text, sizeof text, "%.*g", single ? FLT_DIG : DBL_DIG, value);
    if ((single ? strtof(text, NULL) : strtod(text, NULL)) != value)
        snprintf(text, sizeof text, "%.*g", single ? FLT_DECIMAL_DIG : DBL_DECIMAL_DIG, value);
    freelocale(uselocale(previous));
    /* A reader of JSON would take -0 for an integer, and lose the sign. */
    wk_buf_add_text(out, strcmp(text, "-0") == 0 ? "-0.0" : text);
}
