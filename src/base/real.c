/* real.c: see real.h. */
#include "base/real.h"

#include <locale.h>
#include <stdlib.h>

double wk_strtod(const char *text, char **end)
{
    /* The C locale is static in glibc and musl: this cannot fail. */
    locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    double value = strtod_l(text, end, plain);
    freelocale(plain);
    return value;
}
