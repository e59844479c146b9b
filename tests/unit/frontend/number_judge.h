/* number_judge.h: what the C library thinks of a printed number, and seeded random bits. */
#pragma once

#include <stdint.h>

/* digits * 10^exponent, without the sign and with no zero at the end of digits. */
typedef struct {
    uint64_t digits;
    int exponent;
} decimal;

/* text is a number that is not zero, and has at most 18 significant digits. */
decimal decimal_of(const char *text);

/* NULL if text reads back as value, no text of fewer digits does, and none of as many is nearer.
 * Otherwise what is wrong. value is finite and not zero. */
const char *judge_real(double value, const char *text);

/* The same sequence in every run. Not thread-safe. */
uint64_t random_bits(void);
