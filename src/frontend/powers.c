/* powers.c: see powers.h. 10^n has the same leading bits as 5^n, so the table comes from one big
 * integer that is multiplied by five, and another that is divided by five, again and again. */
#include "frontend/powers.h"

#include <pthread.h>

/* 5^342 has 795 bits, which leaves more than 128 in the last quotient. */
#define LIMBS 16

wk_u128 wk_powers[WK_POWER_MAX - WK_POWER_MIN + 1];
wk_float_scale wk_float_scales[256];
atomic_bool wk_powers_ready;

static wk_u128 leading_bits(const uint64_t *limbs)
{
    int top = LIMBS - 1;
    while (limbs[top] == 0)
        top--;
    int zeros = __builtin_clzll(limbs[top]);
    wk_u128 high = (wk_u128)limbs[top] << 64 | (top > 0 ? limbs[top - 1] : 0);
    wk_u128 low = top > 1 ? limbs[top - 2] : 0;
    return high << zeros | (low << zeros) >> 64;
}

static void multiply_by_five(uint64_t *limbs)
{
    wk_u128 carry = 0;
    for (int i = 0; i < LIMBS; i++) {
        carry += (wk_u128)limbs[i] * 5;
        limbs[i] = (uint64_t)carry;
        carry >>= 64;
    }
}

static void divide_by_five(uint64_t *limbs)
{
    wk_u128 rest = 0;
    for (int i = LIMBS - 1; i >= 0; i--) {
        rest = rest << 64 | limbs[i];
        limbs[i] = (uint64_t)(rest / 5);
        rest %= 5;
    }
}

static void fill_float_scales(void)
{
    wk_float_scales[0].point = 2; /* lays zero out as 0.0 */
    for (int biased = 1; biased < 255; biased++) {
        int exponent = biased - 150;
        int n = -wk_decimal_exponent(exponent - (52 - 23), false) - 1;
        wk_u128 scale = wk_powers[n - WK_POWER_MIN] >> (127 - 64 - wk_power_exponent(n) - exponent);
        wk_float_scales[biased] =
            (wk_float_scale){(uint64_t)(scale >> 32), (uint32_t)scale, 16 - n};
    }
}

static void fill_tables(void)
{
    uint64_t product[LIMBS] = {1};
    for (int n = 0; n <= WK_POWER_MAX; n++) {
        wk_powers[n - WK_POWER_MIN] = leading_bits(product);
        multiply_by_five(product);
    }
    uint64_t quotient[LIMBS] = {[LIMBS - 1] = UINT64_C(1) << 63};
    for (int n = -1; n >= WK_POWER_MIN; n--) {
        divide_by_five(quotient);
        wk_powers[n - WK_POWER_MIN] = leading_bits(quotient);
    }
    fill_float_scales();
    atomic_store_explicit(&wk_powers_ready, true, memory_order_release);
}

void wk_powers_compute(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, fill_tables);
}
