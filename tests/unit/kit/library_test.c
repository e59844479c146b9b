/* library_test.c: where an engine is looked for, and in what order. */
#include "support.h"

#include "base/file.h"
#include "kit/library.h"

#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#define BACKEND "in[st]all/backends/fake"
#define WHEEL "/lib/python3.11/site-packages/fake/capi/libwhelk_fake.so"

static const wk_library_spec spec = {
    .title = "Fake Engine",
    .backend = "fake",
    .file = "libwhelk_fake.so",
    .soname = "libwhelk_fake.so.1",
    .variable = "WHELK_FAKE_LIBRARY",
    .in_wheel = "fake/capi",
    .installer = "pip install fake",
};

typedef struct {
    char text[PATH_MAX];
} path;

static path at(const char *below)
{
    path whole;
    snprintf(whole.text, sizeof whole.text, "%s/%s", scratch_folder(), below);
    return whole;
}

static void install(const char *below)
{
    wk_buf content = {0};
    assert_ok(wk_file_read(FAKE_ENGINE, (size_t)16 << 20, &content));
    scratch_write(below, "");
    FILE *file = fopen(at(below).text, "wb");
    assert_non_null(file);
    assert_int_equal(fwrite(content.ptr, 1, content.len, file), content.len);
    assert_int_equal(fclose(file), 0);
    wk_buf_fini(&content);
}

static void expect_found(const char *configured, const char *below)
{
    wk_library library;
    assert_ok(wk_library_open(&spec, configured, at(BACKEND).text, &library));
    assert_non_null(library.handle);
    if (!wk_str_ends(wk_str_of(library.path), wk_str_of(below)))
        fail_msg("expected %s, found %s", below, library.path);
    free(library.path);
}

static wk_error *try_open(const char *configured)
{
    wk_library library;
    wk_error *err = wk_library_open(&spec, configured, at(BACKEND).text, &library);
    free(library.path);
    return err;
}

static int set_up(void **state)
{
    (void)state;
    scratch_write(BACKEND "/libtriton_fake.so", "");
    scratch_write("python/bin/python3", "");
    char search_path[2 * PATH_MAX];
    snprintf(search_path, sizeof search_path, "::.:/no/such/folder:%s", at("python/bin").text);
    return chmod(at("python/bin/python3").text, S_IRWXU) || setenv("PATH", search_path, 1) ||
           setenv("HOME", at("home").text, 1) || setenv("VIRTUAL_ENV", at("venv").text, 1) ||
           setenv("CONDA_PREFIX", at("conda").text, 1) || unsetenv(spec.variable);
}

static void each_place_goes_before_the_next(void **state)
{
    (void)state;
    static const char *const places[] = {
        BACKEND "/libwhelk_fake.so",
        BACKEND "/libwhelk_fake.so.1.10",
        BACKEND "/libwhelk_fake.so.1.9",
        "in[st]all/lib/libwhelk_fake.so.1",
        "fake/capi/libwhelk_fake.so.1", /* beside the package */
        "venv" WHEEL ".1.2.3",
        "conda/lib/libwhelk_fake.so",
        "python" WHEEL ".1.2.3",
        "python/local/lib/python3.11/dist-packages/fake/capi/libwhelk_fake.so.1",
        "home/.local" WHEEL ".1",
    };
    scratch_write("in[st]all/__init__.py", "");
    for (size_t i = 0; i < WK_COUNT_OF(places); i++)
        install(places[i]);
    for (size_t i = 0; i < WK_COUNT_OF(places); i++) {
        expect_found(NULL, places[i]);
        assert_int_equal(unlink(at(places[i]).text), 0);
    }
    assert_error(try_open(NULL), WK_UNAVAILABLE, "Install it with `pip install fake`");
}

static void what_lies_beside_a_plain_install_is_not_opened(void **state)
{
    (void)state;
    install("fake/capi/libwhelk_fake.so");
    assert_error(try_open(NULL), WK_UNAVAILABLE, "was not found");
    assert_int_equal(unlink(at("fake/capi/libwhelk_fake.so").text), 0);
}

static void a_file_that_does_not_open_is_passed_over_or_named(void **state)
{
    (void)state;
    scratch_write(BACKEND "/libwhelk_fake.so.7", "not a library");
    assert_error(try_open(NULL), WK_UNAVAILABLE, "libwhelk_fake.so.7: ");
    install("venv" WHEEL);
    expect_found(NULL, "venv" WHEEL);
}

static void a_given_path_is_the_only_one_tried(void **state)
{
    (void)state;
    install("conda/lib/libwhelk_fake.so.2");
    install("given/libwhelk_fake.so.3");
    install("named.so");
    assert_int_equal(setenv(spec.variable, at("given").text, 1), 0);
    expect_found(NULL, "given/libwhelk_fake.so.3");
    expect_found(at("named.so").text, "named.so");
    assert_error(try_open(at("typo.so").text), WK_UNAVAILABLE,
                 "typo.so', which the backend setting");
    assert_int_equal(unsetenv(spec.variable), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(what_lies_beside_a_plain_install_is_not_opened),
        cmocka_unit_test(each_place_goes_before_the_next),
        cmocka_unit_test(a_file_that_does_not_open_is_passed_over_or_named),
        cmocka_unit_test(a_given_path_is_the_only_one_tried),
    };
    return cmocka_run_group_tests(tests, set_up, NULL);
}
