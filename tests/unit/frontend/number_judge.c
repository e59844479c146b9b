/* number_judge.c: see number_judge.h. It uses nothing of whelk's. */
#include "number_judge.h"

#include <inttypes.h>
#include <math.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

static bool is_digit(char c)
{
    return c >= '0' && c <= '9';
}

decimal decimal_of(const char *text)
{
    decimal number = {0};
    const char *p = text + (*text == '-');
    for (; is_digit(*p); p++) {
        if (number.digits < UINT64_MAX / 100)
            number.digits = number.digits * 10 + (uint64_t)(*p - '0');
        else
            number.exponent++;
    }
    if (*p == '.' && p[1] == '0' && !is_digit(p[2]))
        p += 2;
    else if (*p == '.')
        for (p++; is_digit(*p); p++, number.exponent--)
            number.digits = number.digits * 10 + (uint64_t)(*p - '0');
    for (; number.digits % 10 == 0; number.exponent++)
        number.digits /= 10;
    if (*p == 'e') {
        bool negative = p[1] == '-';
        int size = 0;
        for (p += 1 + !is_digit(p[1]); is_digit(*p); p++)
            size = size * 10 + (*p - '0');
        number.exponent += negative ? -size : size;
    }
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
