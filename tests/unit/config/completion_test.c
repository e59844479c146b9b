/* completion_test.c: what a load adds to a config: its backend, defaults, groups and tensors. */
#include "helpers.h"

#define KIND_CPU INFERENCE__MODEL_INSTANCE_GROUP__KIND__KIND_CPU
#define KIND_GPU INFERENCE__MODEL_INSTANCE_GROUP__KIND__KIND_GPU
#define KIND_MODEL INFERENCE__MODEL_INSTANCE_GROUP__KIND__KIND_MODEL

/* Makes a new version folder that holds the file. */
static char *folder_with(const char *file)
{
    static int count;
    char *path = wk_strf("%d/%s", ++count, file);
    scratch_write(path, "");
    free(path);
    return wk_strf("%s/%d", scratch_folder(), count);
}

static void chooses_the_backend(void **state)
{
    (void)state;
    static const struct {
        const char *text, *file, *choice;
    } examples[] = {
        {"", "model.onnx", "onnxruntime onnxruntime_onnx model.onnx"},
        {"", "model.onnx/weights", "onnxruntime onnxruntime_onnx model.onnx"},
        {"", "model.plan", "tensorrt tensorrt_plan model.plan"},
        {"", "model.savedmodel/saved_model.pb",
         "tensorflow tensorflow_savedmodel model.savedmodel"},
        {"", "model.xml", "openvino  model.xml"},
        {"backend: 'openvino'", "model.onnx", "openvino  model.onnx"},
        {"backend: 'openvino'", "model.tflite", "openvino  model.tflite"},
        {"backend: 'openvino'", "other", "openvino  model.xml"},
        {"", "model.tflite", "custom  model.custom"},
        {"", "model.pt", "pytorch pytorch_libtorch model.pt"},
        {"", "model.pt2", "pytorch torch_aoti model.pt2"},
        {"", "model.py", "python  model.py"},
        {"", "model.savedmodel", "custom  model.custom"},
        {"", "model.plan/other", "custom  model.custom"},
        {"backend: 'tensorflow'", "model.graphdef",
         "tensorflow tensorflow_graphdef model.graphdef"},
        {"backend: 'onnxruntime'", "model.py", "onnxruntime onnxruntime_onnx model.onnx"},
        {"backend: 'pytorch'", "other", "pytorch pytorch_libtorch model.pt"},
        {"backend: 'pytorch'", "model.pt2", "pytorch torch_aoti model.pt2"},
        {"backend: 'pytorch'", "model.py", "pytorch pytorch_libtorch "},
        {"backend: 'pytorch' runtime: 'model.py'", "model.pt", "pytorch pytorch_libtorch "},
        {"platform: 'libtorch'", "other", "pytorch libtorch model.pt"},
        {"backend: 'mine'", "model.onnx", "mine  "},
        {"platform: 'onnxruntime_onnx' default_model_filename: 'n'", "model.plan",
         "onnxruntime onnxruntime_onnx n"},
        {"default_model_filename: 'model.py'", "model.onnx", "python  model.py"},
        {"default_model_filename: 'v1.2.ONNX'", "other", "onnxruntime onnxruntime_onnx v1.2.ONNX"},
        {"platform: 'ensemble'", "model.onnx", " ensemble "},
    };
    for (size_t i = 0; i < WK_COUNT_OF(examples); i++) {
        char *folder = folder_with(examples[i].file);
        wk_config *config = parsed(examples[i].text);
        assert_ok(wk_config_choose_backend(config, "m.custom", folder));
        const Inference__ModelConfig *model = wk_config_message(config);
        char *choice =
            wk_strf("%s %s %s", model->backend, model->platform, model->default_model_filename);
        assert_string_equal(choice, examples[i].choice);
        assert_string_equal(model->name, "m.custom");
        free(choice);
        wk_config_free(config);
        free(folder);
    }
}

static void takes_a_model_for_a_forest_last(void **state)
{
    (void)state;
    static const struct {
        const char *name, *text, *other_file, *backend;
    } examples[] = {
        {"m", "", "other", "fil"},
        {"m.fil", "", "other", "fil"},
        {"m.v2", "default_model_filename: 'm.v2.ubj'", "other", "fil"},
        {"m", "", "model.py", "python"},
        {"m", "", "model.onnx", "onnxruntime"},
        {"m", "backend: 'python'", "other", "python"},
        {"m", "default_model_filename: 'main.py'", "other", "python"},
        {"m.custom", "", "other", "custom"},
        {"m", "platform: 'ensemble' default_model_filename: 'model.txt'", "other", ""},
        {"m", "ensemble_scheduling {}", "other", ""},
    };
    static const char *const files[] = {"xgboost.json", "xgboost.ubj", "xgboost.model", "model.txt",
                                        "checkpoint.tl"};
    for (size_t i = 0; i < WK_COUNT_OF(examples) * WK_COUNT_OF(files); i++) {
        size_t row = i / WK_COUNT_OF(files);
        char *folder = folder_with(files[i % WK_COUNT_OF(files)]);
        char *other = wk_strf("%s/%s", strrchr(folder, '/') + 1, examples[row].other_file);
        scratch_write(other, "");
        wk_config *config = parsed(examples[row].text);
        assert_ok(wk_config_choose_backend(config, examples[row].name, folder));
        assert_string_equal(wk_config_message(config)->backend, examples[row].backend);
        wk_config_free(config);
        free(other);
        free(folder);
    }
}

static void says_why_there_is_no_backend(void **state)
{
    (void)state;
    char *folder = folder_with("resnet.onnx");
    wk_config *config;
    assert_ok(wk_config_new(&config));
    assert_error(wk_config_choose_backend(config, "m", folder), WK_INVALID_ARG,
                 "holds 'resnet.onnx'. Give the model's file its standard name");
    assert_error(wk_config_choose_backend(config, "m", NULL), WK_INVALID_ARG, "no version folder");
    wk_config_free(config);
    free(folder);
}

static void applies_defaults(void **state)
{
    (void)state;
    static const example examples[] = {
        {"backend: 'b'", "\"version_policy\":{\"latest\":{\"num_versions\":1}}"},
        {"backend: 'b' version_policy { all {} }", "\"version_policy\":{\"all\":{}}"},
        {"backend: 'b' optimization { input_pinned_memory {} }",
         "\"input_pinned_memory\":{\"enable\":false},\"output_pinned_memory\":{\"enable\":true}"},
        {"backend: 'b' max_batch_size: 4 dynamic_batching {}", "\"preferred_batch_size\":[4]"},
        {"backend: 'b' dynamic_batching {}", "\"preferred_batch_size\":[]"},
        {"backend: 'b' max_batch_size: 4 sequence_batching { oldest {} }", "_batch_size\":[4]"},
        {"backend: 'b' sequence_batching {}", "\"max_sequence_idle_microseconds\":1000000"},
        {"backend: 'b'", "[{\"name\":\"m\",\"kind\":\"KIND_CPU\",\"count\":1,"},
        {"backend: 'onnxruntime'", "\"kind\":\"KIND_CPU\",\"count\":2,"},
        {"platform: 'tensorflow_savedmodel' instance_group { count: -1 }", "\"count\":2,"},
        {"backend: 'onnxruntime' instance_group [{ name: 'a' }, { kind: KIND_MODEL }]",
         "{\"name\":\"m_1\",\"kind\":\"KIND_MODEL\",\"count\":1,"},
    };
    for (size_t i = 0; i < WK_COUNT_OF(examples); i++) {
        wk_config *config = parsed(examples[i].text);
        assert_ok(complete(config));
        assert_json_has(config, examples[i].part);
        wk_config_free(config);
    }
}

static void assert_placed(const char *text, const wk_placement *placement, const char *part,
                          bool moved)
{
    wk_config *config = parsed(text);
    bool moved_to_cpu = !moved;
    assert_ok(wk_config_fill_instance_groups(config, placement, &moved_to_cpu));
    assert_json_has(config, part);
    assert_int_equal(moved_to_cpu, moved);
    wk_config_free(config);
}

static void follows_preferred_groups(void **state)
{
    (void)state;
    wk_preferred_group groups[] = {{KIND_GPU, 9, 0}, {KIND_MODEL, 3, 0}, {KIND_CPU, 5, 0}};
    wk_placement placement = {.preferred = groups, .preferred_count = 3, .require_gpu = true};
    assert_placed("", &placement, "\"KIND_MODEL\",\"count\":3", false);
    assert_placed("instance_group {}", &placement, "\"KIND_CPU\",\"count\":5", false);
    assert_placed("instance_group { count: 1 }", &placement, "\"KIND_CPU\",\"count\":1", false);
}

static void moves_gpu_groups(void **state)
{
    (void)state;
    static const char *const texts[] = {"instance_group { kind: KIND_GPU count: 3 gpus: [0, 1] }",
                                        "instance_group { count: 3 gpus: 0 }"};
    for (size_t i = 0; i < WK_COUNT_OF(texts); i++) {
        assert_placed(texts[i], &(wk_placement){0}, "\"KIND_CPU\",\"count\":3,\"gpus\":[]", true);
        wk_config *config = parsed(texts[i]);
        bool moved;
        assert_error(
            wk_config_fill_instance_groups(config, &(wk_placement){.require_gpu = true}, &moved),
            WK_INVALID_ARG, "has kind KIND_GPU but no GPUs are available");
        wk_config_free(config);
    }
}

static void merges_what_a_backend_may_set(void **state)
{
    (void)state;
    wk_config *config = parsed("backend: 'b' input { name: 'old' }");
    const Inference__ModelConfig *model = wk_config_message(config);
    const Inference__ModelInput *old = model->input[0];
    assert_ok(wk_config_merge(
        config, WK_STR("{\"backend\":\"other\",\"max_batch_size\":4,\"input\":[{\"name\":\"new\"}],"
                       "\"instance_group\":[{}],\"dynamic_batching\":{},"
                       "\"model_transaction_policy\":{\"decoupled\":true}}")));
    assert_string_equal(model->backend, "b");
    assert_int_equal(model->n_instance_group, 0);
    assert_string_equal(model->input[0]->name, "new");
    assert_string_equal(old->name, "old");
    assert_true(model->model_transaction_policy->decoupled);
    assert_json_has(config, "\"preferred_batch_size\":[4]");

    assert_ok(wk_config_merge(config, WK_STR("{\"max_batch_size\":4,\"dynamic_batching\":{"
                                             "\"preferred_batch_size\":[2]}}")));
    assert_json_has(config, "\"preferred_batch_size\":[4]");
    assert_error(wk_config_merge(config, WK_STR("{\"sequence_batching\":{}}")), WK_INTERNAL,
                 "Cannot update scheduling choice from dynamic_batching to sequence_batching");
    assert_int_equal(model->max_batch_size, 4);
    wk_config_free(config);
}

static void keeps_positions_through_copy_and_merge(void **state)
{
    (void)state;
    wk_config *original = parsed("name: 'm'\ninput { name: 'x'\n  dims: 0 }");
    wk_config *copy;
    assert_ok(wk_config_copy(original, &copy));
    assert_ok(wk_config_set_model_file(copy, "net.onnx"));
    assert_string_equal(wk_config_message(original)->default_model_filename, "");
    wk_config_free(original);

    assert_ok(
        wk_config_merge(copy, WK_STR("{\"input\":[{\"name\":\"w\",\"data_type\":1,\"dims\":1},"
                                     "{\"name\":\"x\",\"data_type\":1,\"dims\":0}]}")));
    assert_error(wk_config_validate_tensors(copy), WK_INVALID_ARG,
                 "(at config.pbtxt:3:3)\n      dims: 0 }\n      ^");
    wk_config_free(copy);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(chooses_the_backend),
        cmocka_unit_test(takes_a_model_for_a_forest_last),
        cmocka_unit_test(says_why_there_is_no_backend),
        cmocka_unit_test(applies_defaults),
        cmocka_unit_test(follows_preferred_groups),
        cmocka_unit_test(moves_gpu_groups),
        cmocka_unit_test(merges_what_a_backend_may_set),
        cmocka_unit_test(keeps_positions_through_copy_and_merge),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
