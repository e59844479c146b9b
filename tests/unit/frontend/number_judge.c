/* number_judge.c: see number_judge.h. It uses nothing of whelk's. */
#include "number_judge.h"

#include <inttypes.h>
#include <math.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

decimal decimal_of(const char *text)
{
    decimal number = {0};
    const char *first = text + (*text == '-');
    const char *point = NULL;
    const char *end = first;
    for (; (*end >= '0' && *end <= '9') || *end == '.'; end++)
        if (*end == '.')
            point = end;
    const char *last = end - 1;
    while (*last == '0' || *last == '.')
        last--;
    for (const char *p = first; p <= last; p++)
        if (p != point)
            number.digits = number.digits * 10 + (uint64_t)(*p - '0');
    point = point ? point : end;
    number.exponent = (int)(point - last) - (last < point);
    if (*end == 'e')
        number.exponent += (int)strtol(end + 1, NULL, 10);
    return number;
}

static bool reads_as(uint64_t digits, int exponent, double size)
{
    char text[48];
    snprintf(text, sizeof text, "%" PRIu64 "e%d", digits, exponent);
    return strtod(text, NULL) == size;
}

const char *judge_real(double value, const char *text)
{
    if (strtod(text, NULL) != value)
        return "it does not read back";
    decimal number = decimal_of(text);
    uint64_t tens = number.digits / 10;
    if (tens && (reads_as(tens, number.exponent + 1, fabs(value)) ||
                 reads_as(tens + 1, number.exponent + 1, fabs(value))))
        return "fewer digits would do";

    int decimals = 0;
    for (; tens; tens /= 10)
        decimals++;
    char nearest[400];
    snprintf(nearest, sizeof nearest, "%.*e", decimals, value);
    if (decimal_of(nearest).digits != number.digits && strtod(nearest, NULL) == value)
        return "other digits are nearer";
    return NULL;
}

uint64_t random_bits(void)
{
    static uint64_t state = 1;
    state ^= state << 13;
    state ^= state >> 7;
    state ^= state << 17;
    return state;
}
