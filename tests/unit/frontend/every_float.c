/* every_float [STEP]: prints and reads back all 2^32 floats, or every STEP-th block of them, on
 * all CPUs. For each float without a sign:
 *
 * - the portable version prints the same text as the best one;
 * - strtof and the portable reader give the float back;
 * - the text is the shortest and nearest that reads back as the equal double.
 *
 * With a sign, the text must be the same after a minus, and the best reader must give the float
 * back. The C library rounds the same on both sides of zero, so it is not asked again. */
#include "base/cpu.h"
#include "frontend/json_numbers.h"
#include "frontend/number_list.h"
#include "number_judge.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>

#define BLOCK 256
#define SIGN UINT32_C(0x80000000)
#define QUIET_NAN UINT32_C(0x7fc00000)
#define TEXT_ROOM (1 + BLOCK * (WK_PRINT_MAX_REAL + 1) + WK_PRINT_ROOM)
#define POWERS 64 /* a float's last digit is worth 10^-61 to 10^38 */
#define MAX_THREADS 256

static uint64_t step = 1;
static atomic_uint_fast64_t next_block;
static atomic_uint_fast64_t checked;
static long double powers[2 * POWERS];

typedef union {
    uint32_t bits[BLOCK + 1]; /* a run leaves the last value alone */
    float values[BLOCK + 1];
} block;

static void require(bool holds, uint32_t bits, const char *text, const char *complaint)
{
    if (holds)
        return;
    fprintf(stderr, "0x%08" PRIx32 " as %.*s: %s\n", bits, (int)strcspn(text, ","), text,
            complaint);
    _Exit(1);
}

/* Measures in units of the text's last digit, with 11 bits more than a double has. That settles
 * nearly every float at a fraction of the C library's cost; false means only that it does not. */
static bool is_clearly_best(float value, const char *text)
{
    decimal number = decimal_of(text);
    double wide = value;
    uint64_t bits;
    memcpy(&bits, &wide, sizeof bits);
    bits++;
    double next;
    memcpy(&next, &bits, sizeof next);
    if (abs(number.exponent) >= POWERS || (bits << 12) == UINT64_C(1) << 12)
        return false; /* below a power of two the gap is narrower */

    long double power = powers[POWERS - number.exponent];
    long double exact = value * power;
    double reach = (double)((next - wide) / 2 * power);
    double doubt = (double)exact * 0x1.1p-63; /* two roundings to 64 bits */
    double offset = (double)(exact - (long double)number.digits);
    double last = (double)(number.digits % 10);
    return fabs(offset) + doubt < WK_MIN(reach, 0.5) && last + offset - doubt > reach &&
           10 - last - offset - doubt > reach;
}

static void check_text(uint32_t bits, float value, const char *text)
{
    char *end;
    float read = strtof(text, &end);
    require(*end == ',' && (isnan(value) ? isnan(read) : read == value && !signbit(read)), bits,
            text, "strtof gives another float");
    if (isfinite(value) && value != 0 && !is_clearly_best(value, text)) {
        const char *complaint = judge_real(value, text);
        require(!complaint, bits, text, complaint);
    }
}

static void check_reading(const block *floats, const char *text, const char *end, bool portably)
{
    block read;
    wk_json_run run = {.start = text,
                       .at = text,
                       .end = end + WK_PRINT_ROOM,
                       .type = WK_TYPE_FP32,
                       .data = (char *)read.bits,
                       .capacity = BLOCK + 1,
                       .max_depth = 1};
    if (portably)
        wk_json_run_portable(&run, BLOCK);
    else
        wk_json_run_take(&run);
    require(run.count == BLOCK && run.at == end, floats->bits[0], text, "its block is not read");
    for (size_t i = 0; i < BLOCK; i++)
        require(read.bits[i] == (isnan(floats->values[i]) ? QUIET_NAN : floats->bits[i]),
                floats->bits[i], "printed", "whelk reads another float");
}

static void check_block(uint32_t first, char texts[][TEXT_ROOM])
{
    block plus;
    block minus;
    for (uint32_t i = 0; i < BLOCK; i++) {
        plus.bits[i] = first + i;
        minus.bits[i] = (first + i) | SIGN;
    }
    char *text = texts[0] + 1;
    char *negative = texts[1] + 1;
    char *portable = texts[2] + 1;
    char *end = wk_put_list(text, WK_TYPE_FP32, plus.values, BLOCK);
    char *negative_end = wk_put_list(negative, WK_TYPE_FP32, minus.values, BLOCK);
    char *portable_end = wk_put_list_portable(portable, WK_TYPE_FP32, plus.values, BLOCK);
    require(portable_end - portable == end - text &&
                memcmp(portable, text, (size_t)(end - text)) == 0,
            first, text, "the versions print its block differently");
    check_reading(&plus, texts[0], end, true);
    check_reading(&minus, texts[1], negative_end, false);

    for (size_t i = 0; i < BLOCK; i++) {
        check_text(plus.bits[i], plus.values[i], text);
        size_t length = (size_t)(strchr(text, ',') + 1 - text);
        size_t sign = !isnan(plus.values[i]);
        require((!sign || *negative == '-') && memcmp(negative + sign, text, length) == 0,
                minus.bits[i], negative, "the sign changes the digits");
        text += length;
        negative += sign + length;
    }
    checked += UINT64_C(2) * BLOCK;
}

static void *work(void *unused)
{
    char texts[3][TEXT_ROOM] = {"[", "[", "["};
    for (uint64_t index; (index = atomic_fetch_add(&next_block, step)) < SIGN / BLOCK;)
        check_block((uint32_t)(index * BLOCK), texts);
    return unused;
}

int main(int argc, char **argv)
{
    if (argc > 1)
        step = strtoul(argv[1], NULL, 10);
    if (argc > 2 || step == 0) {
        fputs("usage: every_float [STEP]\n", stderr);
        return 2;
    }
    for (int n = -POWERS; n < POWERS; n++) {
        char text[16];
        snprintf(text, sizeof text, "1e%d", n);
        powers[POWERS + n] = strtold(text, NULL);
    }
    pthread_t threads[MAX_THREADS];
    unsigned wanted = wk_cpu_budget();
    unsigned count = 0;
    while (count + 1 < WK_MIN(wanted, MAX_THREADS) &&
           pthread_create(&threads[count], NULL, work, NULL) == 0)
        count++;
    work(NULL);
    while (count)
        pthread_join(threads[--count], NULL);
    printf("%" PRIu64 " floats are right\n", (uint64_t)checked);
    return 0;
}
