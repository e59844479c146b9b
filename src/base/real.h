/* real.h: reads real numbers with a decimal point, though a program that embeds the library may
 * have chosen a comma. Thread: any. */
#pragma once

/* strtod in the C locale. end may be NULL. */
double wk_strtod(const char *text, char **end);
