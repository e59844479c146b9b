/* siphash_test.c: against OpenSSL's SIPHASH, with the bytes 0, 1, 2... as secret and as text. */
#include "base/buf.h"
#include "base/siphash.h"
#include "support.h"

static void digests_are_right_however_the_text_is_split(void **state)
{
    (void)state;
    static const struct {
        size_t size;
        const char *hex;
    } cases[] = {
        {0, "A3817F04BA25A8E66DF67214C7550293"},
        {1, "DA87C1D86B99AF44347659119B22FC45"},
        {15, "5493E99933B0A8117E08EC0F97CFC3D9"},
        {63, "5150D1772F50834A503E069A973FBD7C"},
    };
    uint8_t bytes[64];
    for (size_t i = 0; i < sizeof bytes; i++)
        bytes[i] = (uint8_t)i;
    wk_digest secret;
    memcpy(&secret, bytes, sizeof secret);
    for (size_t i = 0; i < WK_COUNT_OF(cases); i++) {
        for (size_t split = 0; split <= cases[i].size; split++) {
            wk_siphash hash;
            wk_siphash_init(&hash, secret);
            wk_siphash_add(&hash, bytes, split);
            wk_siphash_add(&hash, bytes + split, cases[i].size - split);
            wk_digest digest = wk_siphash_finish(&hash);
            wk_buf hex = {0};
            for (size_t at = 0; at < sizeof digest; at++)
                wk_buf_addf(&hex, "%02X", ((const uint8_t *)&digest)[at]);
            assert_string_equal(wk_buf_text(&hex), cases[i].hex);
            wk_buf_fini(&hex);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(digests_are_right_however_the_text_is_split),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
