/* subject_test.c: knobs go into a config's text, and the text goes into its file. */
#include "support.h"

#include "base/file.h"
#include "config/config.h"
#include "tune/save.h"

#include <sys/stat.h>
#include <unistd.h>

static wk_arena arena;
static wk_subject subject;

static const char *path_of(const char *name)
{
    return wk_arena_textf(&arena, "%s/%s", scratch_folder(), name);
}

/* Completes the config as a server on a CPU would. */
static void find(const char *name, const char *text)
{
    scratch_write(wk_arena_textf(&arena, "%s/config.pbtxt", name), text);
    assert_ok(wk_subject_find(&subject, path_of(name), NULL, &arena));
    wk_config *config;
    wk_buf json = {0};
    bool moved;
    assert_ok(wk_config_parse_text("config", wk_str_of(text), &config));
    assert_ok(wk_config_apply_defaults(config));
    assert_ok(wk_config_fill_instance_groups(config, &(wk_placement){0}, &moved));
    wk_config_write_json(config, &json);
    assert_ok(wk_subject_complete(&subject, wk_buf_str(&json), 1, 4));
    wk_buf_fini(&json);
    wk_config_free(config);
}

static const char *with(wk_knobs knobs)
{
    wk_edit edit;
    assert_ok(wk_subject_apply(&subject, &knobs, &arena, &edit));
    return edit.source.text.ptr;
}

static const char *contents(const char *name)
{
    wk_buf bytes = {0};
    assert_ok(wk_file_read(path_of(name), 1000, &bytes));
    const char *text = wk_arena_text(&arena, wk_buf_str(&bytes));
    wk_buf_fini(&bytes);
    return text;
}

static int clear(void **state)
{
    (void)state;
    wk_arena_fini(&arena);
    arena = (wk_arena){0};
    return 0;
}

static void what_is_missing_is_added(void **state)
{
    (void)state;
    const char *text = "backend: 'onnxruntime' max_batch_size: 4 # no line end";
    find("m", text);
    assert_true(wk_knobs_equal(&subject.space.present, &(wk_knobs){.instances = 2, .batch = 1}));
    assert_string_equal(with(subject.space.present), text);
    assert_string_equal(
        with((wk_knobs){true, 4, 1, 16, 200}),
        "backend: 'onnxruntime' max_batch_size: 16 # no line end\n"
        "dynamic_batching { max_queue_delay_microseconds: 200 }\n"
        "instance_group [ { count: 4 kind: KIND_CPU } ]\n"
        "parameters { key: \"intra_op_thread_count\" value { string_value: \"1\" } }\n"
        "optimization { execution_accelerators { cpu_execution_accelerator: [ { name: \"openvino\" "
        "} ] } }\n");
}

static void what_is_there_changes_in_place(void **state)
{
    (void)state;
    find("m", "backend: \"pytorch\"  # count: 9 }\n"
              "max_batch_size : 0x8;\n"
              "instance_group [\n  {\n    name: \"count: 1 }\" # why\n  }\n]\n"
              "dynamic_batching <\n"
              "  preferred_batch_size: 2, # small\n"
              "  preferred_batch_size: [4]\n"
              "  default_queue_policy { max_queue_size: 5 }\n"
              ">\n"
              "parameters: [{key: 'NUM_THREADS', value: {string_value: '' '3'}}]\n");
    assert_true(wk_knobs_equal(&subject.space.present, &(wk_knobs){false, 1, 3, 4, 0}));
    assert_false(subject.space.varies_engine);
    assert_string_equal(
        with((wk_knobs){false, 2, 1, 1, 0}),
        "backend: \"pytorch\"  # count: 9 }\n"
        "max_batch_size : 0x8;\n" /* clients may still send 8 rows */
        "instance_group [\n  {\n    name: \"count: 1 }\" # why\n    count: 2\n  }\n]\n"
        "dynamic_batching <\n"
        "  preferred_batch_size: [ 1 ], # small\n"
        "  default_queue_policy { max_queue_size: 5 }\n"
        ">\n"
        "parameters: [{key: 'NUM_THREADS', value: {string_value: \"1\"}}]\n");
    assert_non_null(strstr(with((wk_knobs){false, 1, 3, 8, 0}), "<\n  # small\n  default_queue"));
}

static void the_accelerator_comes_and_goes_alone(void **state)
{
    (void)state;
    find("m", "backend: 'onnxruntime' optimization {graph {level: -1}}");
    assert_string_equal(with((wk_knobs){true, 2, 0, 1, 0}),
                        "backend: 'onnxruntime' optimization {graph {level: -1} "
                        "execution_accelerators { cpu_execution_accelerator: [ { name: "
                        "\"openvino\" } ] } }");
    find("m", "backend: 'onnxruntime' optimization { execution_accelerators {\n"
              "  cpu_execution_accelerator { name: 'openvino' }\n"
              "  gpu_execution_accelerator { name: 'tensorrt' }\n} }");
    assert_true(subject.space.present.openvino);
    assert_string_equal(with((wk_knobs){false, 2, 0, 1, 0}),
                        "backend: 'onnxruntime' optimization { execution_accelerators {\n"
                        "  gpu_execution_accelerator { name: 'tensorrt' }\n} }");
}

static void no_move_touches_what_cannot_vary(void **state)
{
    (void)state;
    find("m", "backend: 'python' instance_group [{count: 1}, {count: 2}]");
    assert_int_equal(subject.space.present.instances, 3);
    assert_non_null(strstr(subject.remark, "several instance groups"));
    for (size_t i = 0; i < wk_knobs_move_count(); i++) {
        wk_knobs moved = wk_knobs_move(&subject.space, &subject.space.present, i);
        assert_true(wk_knobs_equal(&moved, &subject.space.present));
    }
}

static void saving_keeps_old_files_links_permissions_and_line_ends(void **state)
{
    (void)state;
    const char *backup;
    struct stat status;
    scratch_write("kept/real", "");
    scratch_write("kept/config.pbtxt.bak", "older");
    assert_int_equal(symlink("real", path_of("kept/config.pbtxt")), 0);
    assert_int_equal(chmod(path_of("kept/real"), 0640), 0);
    find("kept", "backend: 'a'\r\n");
    assert_ok(wk_save_config(&subject, WK_STR("new\n"), &backup));
    assert_string_equal(backup, path_of("kept/config.pbtxt.bak2"));
    assert_string_equal(contents("kept/config.pbtxt.bak"), "older");
    assert_string_equal(contents("kept/config.pbtxt.bak2"), "backend: 'a'\r\n");
    assert_string_equal(contents("kept/real"), "new\r\n");
    assert_int_equal(stat(path_of("kept/real"), &status), 0);
    assert_int_equal(status.st_mode & 0777, 0640);
}

static void an_edit_made_meanwhile_is_not_overwritten(void **state)
{
    (void)state;
    const char *backup;
    find("edited", "backend: 'a'");
    scratch_write("edited/config.pbtxt", "backend: 'b'");
    assert_error(wk_save_config(&subject, WK_STR("new"), &backup), WK_INVALID_ARG,
                 "has changed since the tuning began");
    assert_string_equal(contents("edited/config.pbtxt"), "backend: 'b'");
    assert_false(wk_path_exists(path_of("edited/config.pbtxt.bak")));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(what_is_missing_is_added),
        cmocka_unit_test(what_is_there_changes_in_place),
        cmocka_unit_test(the_accelerator_comes_and_goes_alone),
        cmocka_unit_test(no_move_touches_what_cannot_vary),
        cmocka_unit_test(saving_keeps_old_files_links_permissions_and_line_ends),
        cmocka_unit_test(an_edit_made_meanwhile_is_not_overwritten),
    };
    return cmocka_run_group_tests(tests, NULL, clear);
}
