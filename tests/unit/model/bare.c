/* bare.c: see bare.h. */
#include "bare.h"

#include "base/clock.h"

static wk_runtime runtime;
static wk_model *latest;

int bare_setup(void **state)
{
    (void)state;
    wk_options *options;
    assert_ok(wk_options_new(&options));
    assert_ok(wk_runtime_init(&runtime, NULL, options));
    wk_options_free(options);
    return 0;
}

int bare_teardown(void **state)
{
    (void)state;
    wk_model_unref(latest);
    if (wk_runtime_await_models(&runtime, wk_now_ns() + 30 * WK_SECOND))
        abort(); /* cmocka does not count a group's teardown among the failures */
    wk_runtime_fini(&runtime);
    return 0;
}

wk_model *bare_model(const char *config_text)
{
    wk_config *config;
    assert_ok(wk_config_parse_text("config.pbtxt", wk_str_of(config_text), &config));
    assert_ok(wk_config_choose_backend(config, "m.b", NULL));
    assert_ok(wk_config_apply_defaults(config));
    assert_ok(wk_config_validate_tensors(config));
    wk_model_unref(latest);
    wk_model_source source = {.folder = scratch_folder(), .version = 1, .config = config};
    assert_ok(wk_model_new(&runtime, &source, &latest));
    wk_config_free(config);
    assert_ok(wk_ports_build(latest));
    return latest;
}

wk_request *bare_request(wk_model *model)
{
    wk_request *request;
    assert_ok(wk_request_new(wk_model_ref(model), &request));
    return request;
}
