/* What is read from the head of a request: its route, its codings, and the headers to forward. */
#include "base/percent.h"
#include "frontend/forward.h"
#include "frontend/http_coding.h"
#include "frontend/http_route.h"
#include "support.h"

static void paths_find_their_operations(void **state)
{
    (void)state;
    const struct {
        const char *path;
        wk_operation operation;
        const char *model;
        const char *version;
    } cases[] = {
        {"/v2", WK_OP_SERVER_METADATA, "", ""},
        {"/v2/health/ready", WK_OP_SERVER_READY, "", ""},
        {"/v2/models/m/infer", WK_OP_INFER, "m", ""},
        {"/v2/models/m/versions/12/infer", WK_OP_INFER, "m", "12"},
        {"/v2/models/m/versions/1", WK_OP_MODEL_METADATA, "m", "1"},
        {"/v2/models/infer", WK_OP_MODEL_METADATA, "infer", ""},
        {"/v2/models/stats", WK_OP_MODEL_STATISTICS, "", ""},
        {"/v2/models/stats/stats", WK_OP_MODEL_STATISTICS, "stats", ""},
        {"/v2/models/versions/ready", WK_OP_MODEL_READY, "versions", ""},
        {"/v2/repository/r/index", WK_OP_REPOSITORY_INDEX, "", ""},
        {"/v2/repository/models/m/unload", WK_OP_MODEL_UNLOAD, "m", ""},
        {"/v2/cudasharedmemory/region/r/status", WK_OP_CUDA_MEMORY_STATUS, "", ""},
    };
    for (size_t i = 0; i < WK_COUNT_OF(cases); i++) {
        wk_route route;
        assert_true(wk_route_find(wk_str_of(cases[i].path), &route));
        assert_int_equal(route.operation, cases[i].operation);
        assert_true(wk_str_eq(route.query.model, wk_str_of(cases[i].model)));
        assert_true(wk_str_eq(route.query.version, wk_str_of(cases[i].version)));
    }
}

static void other_paths_find_nothing(void **state)
{
    (void)state;
    const char *paths[] = {"",
                           "/v2/",
                           "/v2/models//infer",
                           "/v2/models/m/infer/",
                           "/v2/models/m/versions/",
                           "/v2/models/m/versions/-1/infer",
                           "/v2/models/m/versions/1x/infer",
                           "/v2/models/m/versions/1/trace/setting"};
    wk_route route;
    for (size_t i = 0; i < WK_COUNT_OF(paths); i++)
        assert_false(wk_route_find(wk_str_of(paths[i]), &route));
}

static void names_are_percent_decoded(void **state)
{
    (void)state;
    const char *cases[][2] = {
        {"a%20b%2Fc", "a b/c"}, {"%c3%A9", "\xc3\xa9"}, {"%2541", "%41"}, {"a+%zz%4", "a+%zz%4"}};
    wk_arena arena = {0};
    for (size_t i = 0; i < WK_COUNT_OF(cases); i++) {
        wk_str text = wk_str_of(cases[i][0]);
        assert_true(wk_percent_decode(&arena, &text));
        assert_true(wk_str_eq(text, wk_str_of(cases[i][1])));
    }
    wk_arena_fini(&arena);
}

static void the_heaviest_accepted_coding_wins(void **state)
{
    (void)state;
    const char *cases[][2] = {
        {"", "none"},
        {"br, *", "none"},
        {"deflate, gzip", "deflate"},
        {"identity, gzip", "none"},
        {"br, GZIP", "gzip"},
        {"gzip;q=0", "none"},
        {"gzip;q=0.5,deflate ; q=0.501", "deflate"},
        {"identity;q=0.9, gzip;q=1.0, deflate", "gzip"},
        {",,gzip;q=x, deflate;q=.001", "deflate"},
    };
    for (size_t i = 0; i < WK_COUNT_OF(cases); i++) {
        const char *name = wk_http_coding_accepted(wk_str_of(cases[i][0])).name;
        assert_string_equal(name ? name : "none", cases[i][1]);
    }
    wk_http_coding sent;
    assert_true(wk_http_coding_sent(WK_STR("deflate"), &sent) && sent.coding == WK_CODING_ZLIB);
    assert_true(wk_http_coding_sent(WK_STR("identity"), &sent) && !sent.name);
    assert_false(wk_http_coding_sent(WK_STR("br"), &sent));
}

static void forward_patterns_mean_what_they_do_in_re2(void **state)
{
    (void)state;
    const char *cases[][3] = {
        /* The pattern, a name that it matches, and one that it does not. */
        {"my.*", "X-MY-header", "other"},
        {"(?-i)^My-", "My-a", "my-a"},
        {"(?i)^x-\\d+$", "X-12", "x-d"},
        {"\\A\\w+\\z", "a_1", "a-1"},
        {"^\\D\\W$", "a-", "1-"},
        {"^[\\w\\-.]+$", "a-b.c", "a\\b"},
        {"^[^\\d]$", "d", "1"},
        {"^[[:digit:]\\]]+$", "1]", "a"},
        {"^a|b$|(^|-)c", "x-cy", "xabxc"},
        {"^(?:a|b)+?\\.c$", "ab.c", ".c"},
    };
    for (size_t i = 0; i < WK_COUNT_OF(cases); i++) {
        wk_forward *forward;
        assert_ok(wk_forward_new(cases[i][0], &forward));
        if (!wk_forward_matches(forward, cases[i][1]) || wk_forward_matches(forward, cases[i][2]))
            fail_msg("%s", cases[i][0]);
        wk_forward_free(forward);
    }
    const char *refused[] = {"(", "[a", "a\\", "[a\\", "\\pL", "a(?i)b", "a)", "a)(b", "[\\D]"};
    for (size_t i = 0; i < WK_COUNT_OF(refused); i++) {
        wk_forward *forward;
        assert_error(wk_forward_new(refused[i], &forward), WK_INVALID_ARG, refused[i]);
    }
}

/* A search that starts again at each byte would not end within any test's time. */
static void a_name_is_searched_in_one_pass(void **state)
{
    (void)state;
    static char name[1 << 20];
    memset(name, 'a', sizeof name - 1);
    wk_forward *forward;
    assert_ok(wk_forward_new("[a-z]+-id", &forward));
    assert_false(wk_forward_matches(forward, name));
    memcpy(name + sizeof name - sizeof "-id", "-id", sizeof "-id");
    assert_true(wk_forward_matches(forward, name));
    wk_forward_free(forward);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(paths_find_their_operations),
        cmocka_unit_test(other_paths_find_nothing),
        cmocka_unit_test(names_are_percent_decoded),
        cmocka_unit_test(the_heaviest_accepted_coding_wins),
        cmocka_unit_test(forward_patterns_mean_what_they_do_in_re2),
        cmocka_unit_test(a_name_is_searched_in_one_pass),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
