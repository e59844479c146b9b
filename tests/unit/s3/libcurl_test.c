/* libcurl_test.c: our declarations of libcurl against its own header. */
#include "support.h"

#include "s3/libcurl.h"

#define CURL_DISABLE_TYPECHECK
#include <curl/curl.h>

#if LIBCURL_VERSION_NUM < 0x075700
#define CURLOPT_QUICK_EXIT WK_CURLOPT_QUICK_EXIT
#endif

#define SAME_VALUE(name, value) assert_int_equal(name, WK_##name);
#define SAME_TYPE(name)                                                                            \
    assert_true(__builtin_types_compatible_p(__typeof__(&curl_##name), __typeof__(wk_curl.name)))

static void constants_and_calls_are_curls(void **state)
{
    (void)state;
    WK_CURL_CONSTANTS(SAME_VALUE)
    SAME_TYPE(global_init);
    SAME_TYPE(easy_init);
    SAME_TYPE(easy_reset);
    SAME_TYPE(easy_setopt);
    SAME_TYPE(easy_perform);
    SAME_TYPE(easy_strerror);
    SAME_TYPE(easy_cleanup);
    SAME_TYPE(slist_append);
    SAME_TYPE(slist_free_all);
    assert_int_equal(sizeof(curl_off_t), sizeof(int64_t));
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(constants_and_calls_are_curls)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
