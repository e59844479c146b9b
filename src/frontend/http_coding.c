/* http_coding.c: see http_coding.h. */
#include "frontend/http_coding.h"

#include "frontend/number.h"

static bool find_coding(wk_str name, wk_http_coding *out)
{
    static const wk_http_coding codings[] = {
        {.name = "gzip", .coding = WK_CODING_GZIP},
        {.name = "deflate", .coding = WK_CODING_ZLIB},
    };
    for (size_t i = 0; i < WK_COUNT_OF(codings); i++) {
        if (wk_str_eq_nocase(name, wk_str_of(codings[i].name))) {
            *out = codings[i];
            return true;
        }
    }
    *out = (wk_http_coding){0};
    return wk_str_eq_nocase(name, WK_STR("identity"));
}

bool wk_http_coding_sent(wk_str header, wk_http_coding *out)
{
    *out = (wk_http_coding){0};
    return header.len == 0 || find_coding(header, out);
}

/* Reads what follows the ';' of a choice, in thousandths. What is not a weight counts as 0. */
static unsigned weight_of(wk_str text)
{
    const unsigned whole = 1000;
    if (text.len == 0)
        return whole;
    if (!wk_str_eq_nocase(wk_str_cut(&text, '='), WK_STR("q")))
        return 0;
    wk_str units = wk_str_cut(&text, '.');
    if (wk_str_eq(units, WK_STR("1")))
        return whole;
    if (units.len && !wk_str_eq(units, WK_STR("0")))
        return 0;
    unsigned weight = 0;
    unsigned place = whole / 10;
    for (size_t i = 0; i < text.len && wk_is_digit(text.ptr[i]); i++, place /= 10)
        weight += place * (unsigned)(text.ptr[i] - '0');
    return weight;
}

wk_http_coding wk_http_coding_accepted(wk_str header)
{
    wk_http_coding best = {0};
    unsigned best_weight = 0;
    while (header.len) {
        wk_str choice = wk_str_cut(&header, ',');
        wk_str name = wk_str_trim(wk_str_cut(&choice, ';'));
        unsigned weight = weight_of(wk_str_trim(choice));
        wk_http_coding coding;
        if (weight > best_weight && find_coding(name, &coding)) {
            best = coding;
            best_weight = weight;
        }
    }
    return best;
}
