/* number.h: the numbers of a message's fields as text, whatever the locale. */
#pragma once

#include "base/buf.h"
#include "config/message.h"

/* For a signed, unsigned or enum field. False if the number is outside the field's type. */
WK_NODISCARD bool wk_number_fit(const wk_field *field, bool negative, uint64_t magnitude,
                                wk_value *out);

/* What wk_number_fit takes, such as "0 to 4294967295". */
const char *wk_number_range(const wk_field *field);

/* As strtod in the C locale. Also false unless all of text was read. */
WK_NODISCARD bool wk_number_read_real(const char *text, double *out);

/* A finite value of a float or double field, with enough digits to read it back. */
void wk_number_write_real(const wk_field *field, double value, wk_buf *out);
