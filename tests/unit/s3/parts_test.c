/* parts_test.c: the parts of the S3 plug-in that send nothing. The URLs are those that botocore
 * 1.45 makes. Signatures are checked end to end, in test_s3_credentials.py. */
#include "support.h"

#include "base/sha256.h"
#include "s3/address.h"
#include "s3/answer.h"
#include "s3/issuers.h"

/* Python: sha256(b"".join(hmac.digest(b"k" * n, b"m" * n, "sha256") for n in range(200))) */
static void digests_of_every_length(void **state)
{
    (void)state;
    char key[200], message[200];
    memset(key, 'k', sizeof key);
    memset(message, 'm', sizeof message);
    wk_buf all = {0}, hex = {0};
    for (size_t n = 0; n < sizeof key; n++) {
        wk_digest one = wk_hmac_sha256((wk_str){key, n}, (wk_str){message, n});
        wk_buf_add(&all, one.bytes, sizeof one.bytes);
    }
    wk_digest digest = wk_sha256(wk_buf_str(&all));
    for (size_t i = 0; i < WK_SHA256_BYTES; i++)
        wk_buf_addf(&hex, "%02x", (unsigned char)digest.bytes[i]);
    assert_string_equal(wk_buf_text(&hex),
                        "1812f19e19561647ea72aa4230a8c13e957d8b768e952db79dd5d303b593258f");
    wk_buf_fini(&all);
    wk_buf_fini(&hex);
}

static void urls(void **state)
{
    (void)state;
    static const char *const cases[][3] = {
        {"s3://b-1/p", "eu-west-1", "https://b-1.s3.eu-west-1.amazonaws.com"},
        {"s3:///b-1//p/", "us-east-1", "https://b-1.s3.us-east-1.amazonaws.com"},
        {"s3://a.b/p", "us-east-1", "https://s3.us-east-1.amazonaws.com/a.b"},
        {"s3://b-1/p", "cn-north-1", "https://b-1.s3.cn-north-1.amazonaws.com.cn"},
        {"s3://b-1/p", "eusc-de-east-1", "https://b-1.s3.eusc-de-east-1.amazonaws.eu"},
        {"s3://Old_Name/p", "us-gov-west-1", "https://s3.us-gov-west-1.amazonaws.com/Old_Name"},
        {"s3://store:9000/b-1/p", "x", "http://store:9000/b-1"},
        {"s3://https://store:443/b-1/p", "x", "https://store/b-1"},
        {"s3://https://store/b-1/p", "x", "https://store/b-1"},
        {"s3://http://[::1]:443/b-1/p", "x", "http://[::1]:443/b-1"},
    };
    wk_arena arena = {0};
    for (size_t i = 0; i < WK_COUNT_OF(cases); i++) {
        wk_s3_address address;
        wk_buf url = {0};
        assert_ok(wk_s3_address_parse(cases[i][0], &arena, &address));
        wk_s3_url(&address, cases[i][1], "a b+é", &url);
        assert_string_equal(wk_buf_text(&url),
                            wk_arena_textf(&arena, "%s/p/a%%20b%%2B%%C3%%A9", cases[i][2]));
        wk_buf_fini(&url);
    }
    wk_buf url = {0};
    wk_s3_url(&(wk_s3_address){"https://store:1", "b", "", true}, "x", NULL, &url);
    wk_sts_url(NULL, "eu-west-1", &url);
    assert_string_equal(wk_buf_text(&url),
                        "https://b.store:1/https://sts.eu-west-1.amazonaws.com/");
    wk_buf_fini(&url);

    static const char *const wrong[] = {"s3:",      "s3://",     "s3://store:9000", "s3://https://",
                                        "s3://a?b", "s3://../p", "s3://a:b/c/d"};
    for (size_t i = 0; i < WK_COUNT_OF(wrong); i++)
        assert_error(wk_s3_address_parse(wrong[i], &arena, &(wk_s3_address){0}), WK_INVALID_ARG,
                     "expected");
    wk_arena_fini(&arena);
}

static void endpoints_come_from_the_config_too(void **state)
{
    (void)state;
    scratch_write("config", "[default]\nservices = mine\nendpoint_url = https://all/\n"
                            "[services mine]\ns3 =\n  endpoint_url = http://own:1/base\n");
    wk_arena arena = {0};
    clearenv();
    setenv("AWS_CONFIG_FILE", wk_arena_textf(&arena, "%s/config", scratch_folder()), 1);
    wk_aws_settings settings;
    const char *endpoint;
    assert_ok(wk_aws_settings_read("s3://b", &settings));
    assert_ok(wk_aws_endpoint(&settings, "s3", &arena, &endpoint));
    assert_string_equal(endpoint, "http://own:1/base");
    assert_ok(wk_aws_endpoint(&settings, "sts", &arena, &endpoint));
    assert_string_equal(endpoint, "https://all");
    setenv("AWS_ENDPOINT_URL", "https://general", 1);
    setenv("AWS_ENDPOINT_URL_STS", "no-scheme", 1);
    assert_ok(wk_aws_endpoint(&settings, "s3", &arena, &endpoint));
    assert_string_equal(endpoint, "https://general");
    assert_error(wk_aws_endpoint(&settings, "sts", &arena, &endpoint), WK_INVALID_ARG,
                 "AWS_ENDPOINT_URL_STS: expected a URL");
    wk_arena_fini(&settings.arena);
    wk_arena_fini(&arena);
}

static void a_token_goes_in_the_clear_only_nearby(void **state)
{
    (void)state;
    assert_true(wk_is_safe_for_tokens("http://127.0.0.1:80/path"));
    assert_true(wk_is_safe_for_tokens("https://agent.example/"));
    assert_false(wk_is_safe_for_tokens("http://agent.example/"));
    assert_false(wk_is_safe_for_tokens("http://localhost.example/"));
    assert_false(wk_is_safe_for_tokens("http://localhost:1@agent.example/"));
    assert_false(wk_is_safe_for_tokens("file:///token"));
}

static void xml_and_dates(void **state)
{
    (void)state;
    wk_str xml =
        WK_STR("<?xml?><KeyCount>1</KeyCount><E/><Key a='b'>&lt;&#233;&#x96EA;&amp;lt;</Key>");
    wk_buf text = {0};
    wk_xml_text(xml, "Key", &text);
    assert_string_equal(wk_buf_text(&text), "<é雪&lt;");
    wk_buf_fini(&text);
    wk_str content;
    for (size_t cut = 0; cut < xml.len; cut++)
        assert_false(wk_xml_next(&(wk_str){xml.ptr, cut}, "Key", &content));
    assert_true(wk_xml_next(&xml, "E", &content) && !content.len);

    assert_int_equal(wk_time_of_iso(WK_STR("2009-02-13T23:31:30.000Z")), 1234567890);
    assert_int_equal(wk_time_of_http(WK_STR("Fri, 13 Feb 2009 23:31:30 GMT")), 1234567890);
    assert_int_equal(wk_time_of_iso(WK_STR("2009-02-13T23")), 0);
    assert_int_equal(wk_time_of_http(WK_STR("Fri, 13 Fev 2009 23:31:30 GMT")), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(digests_of_every_length),
        cmocka_unit_test(urls),
        cmocka_unit_test(endpoints_come_from_the_config_too),
        cmocka_unit_test(a_token_goes_in_the_clear_only_nearby),
        cmocka_unit_test(xml_and_dates),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
