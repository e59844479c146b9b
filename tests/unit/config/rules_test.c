/* rules_test.c: each rule refuses what it should, points at the field, and lets the rest pass. */
#include "helpers.h"

#define MODEL "backend: 'b' max_batch_size: 4 "
#define INPUT(fields) MODEL "input { name: 'x' data_type: TYPE_FP32 " fields " } "
#define TENSORS INPUT("dims: 1") "output { name: 'y' data_type: TYPE_FP32 dims: 1 } "
#define DYNAMIC(fields) MODEL "dynamic_batching { " fields " }"
#define SEQUENCE(fields) MODEL "sequence_batching { " fields " }"
#define CONTROL(fields) SEQUENCE("control_input { name: 'c' control { " fields " } }")
#define STATE(fields)                                                                              \
    SEQUENCE("state { input_name: 's' output_name: 'o' data_type: TYPE_INT32 " fields " }")
#define INITIAL(fields) "initial_state { name: 'i' data_type: TYPE_INT32 " fields " }"
#define WARMUP(fields)                                                                             \
    MODEL "model_warmup { batch_size: 1 inputs { key: 'x' value { " fields "} } }"
#define METRIC(fields) MODEL "model_metrics { metric_control { " fields " } }"
#define ENSEMBLE(steps)                                                                            \
    "platform: 'ensemble' input { name: 'x' data_type: TYPE_FP32 dims: 1 } "                       \
    "output { name: 'y' data_type: TYPE_FP32 dims: 1 } ensemble_scheduling { " steps " } "
#define READS(tensor) "input_map { key: '" tensor "' value: '" tensor "' } "
#define WRITES(tensor) "output_map { key: '" tensor "' value: '" tensor "' } "
#define STEP(maps) "step { model_name: 's' " maps "} "

/* In each text, ^ stands just before the field that the error must point to. */
static void assert_refused(const example *examples, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        const char *marked = examples[i].text;
        int column = (int)strcspn(marked, "^");
        char *text = wk_strf("%.*s%s", column, marked, marked + column + 1);
        char *position = wk_strf("(at config.pbtxt:1:%d)\n", column + 1);
        wk_config *config = parsed(text);
        wk_error *err = complete(config);
        assert_error(err ? wk_error_copy(err) : NULL, WK_INVALID_ARG, examples[i].part);
        assert_error(err, WK_INVALID_ARG, position);
        wk_config_free(config);
        free(position);
        free(text);
    }
}

static void refuses_bad_identity(void **state)
{
    (void)state;
    static const example examples[] = {
        {MODEL "^name: 'n'", "unexpected directory name 'm' for model 'n'"},
        {"^platform: 'onnxruntime'", "type 'onnxruntime' for m; did you mean 'onnxruntime_onnx'?"},
        {"^platform: 'mxnet'", "unexpected platform type 'mxnet' for m; name the model's backend"},
        {"^default_model_filename: 'net.bin'", "unexpected platform type ''"},
        {"backend: 'onnxruntime' ^platform: 'tensorrt_plan'", "got:tensorrt_plan, onnxruntime"},
        {"^backend: 'tensorflow'", "such as 'tensorflow_savedmodel'"},
        {"^backend: '../b'", "must be a name, not a path"},
        {"backend: 'b' ^max_batch_size: -1", "'max_batch_size' must be non-negative value for m"},
        {MODEL "instance_group { kind: KIND_CPU ^gpus: 0 }",
         "m_0 of model m has kind KIND_CPU but"},
        {MODEL "instance_group { kind: KIND_MODEL ^gpus: 0 }", "has kind KIND_MODEL but specifies"},
        {MODEL "instance_group { kind: KIND_GPU ^gpus: -1 }", "unsupported gpu id -1"},
        {MODEL "instance_group { ^profile: '0' }", "only supported for TensorRT models"},
        {"platform: 'tensorrt_plan' instance_group { ^profile: '-1' }", "invalid profile -1"},
        {MODEL "instance_group [{ count: 4096 }, { ^count: 2147483647 }]", "2147487743 instances"},
        {MODEL "model_transaction_policy { decoupled: true } response_cache { ^enable: true }",
         "model m with 'decoupled' transaction policy"},
        {WARMUP("data_type: TYPE_FP32 ^dims: -1 zero_data: true"), "all variable-size dimensions"},
        {MODEL "model_warmup { batch_size: 1 inputs { ^value { data_type: TYPE_FP32 } } }",
         "to have input_data_type set"},
        {MODEL "model_warmup { batch_size: 1 ^inputs { key: 'x' } }", "to have data_type set"},
        {MODEL "model_metrics { ^metric_control {} }", "must specify 'metric_identifier'"},
        {METRIC("^metric_identifier {}"), "non-empty 'family'"},
        {MODEL "model_metrics { ^metric_control { metric_identifier { family: 'f' } } }",
         "must specify 'histogram_options'"},
        {METRIC("metric_identifier { family: 'f' } ^histogram_options {}"), "non-empty 'buckets'"},
    };
    assert_refused(examples, WK_COUNT_OF(examples));
}

static void refuses_bad_tensors(void **state)
{
    (void)state;
    static const example examples[] = {
        {MODEL "^input {}", "model input must specify 'name' for m"},
        {MODEL "output [^{ name: 'y' }]", "model output 'y' must specify 'data_type' for m"},
        {MODEL "^input { name: 'x' data_type: TYPE_FP32 }", "'x' must specify 'dims' for m"},
        {TENSORS "input { ^name: 'x' }", "model input 'x' is specified more than once"},
        {INPUT("^dims: [2, 0]"), "variable-size dimension for m; found [2,0]"},
        {INPUT("^dims: -2"), "'x' dimension must be integer >= 1, or -1"},
        {INPUT("^dims: [4294967296, -1, 4294967296]"), "more elements than 64 bits can count"},
        {INPUT("dims: 2 ^reshape { shape: 0 }"), "reshape dimensions must be integer >= 1"},
        {INPUT("dims: 6 ^reshape { shape: [2, 2] }"), "different size for dims and reshape for m; "
                                                      "[6] cannot become [2,2]"},
        {INPUT("dims: 2 ^reshape {}"), "different size"},
        {INPUT("dims: -1 ^reshape {}"), "different size"},
        {INPUT("dims: [2, -1] ^reshape { shape: [-1, 2] }"), "different size"},
        {INPUT("dims: [-1, -1] ^reshape { shape: -1 }"), "different number of variable-size"},
        {"backend: 'b' input { name: 'x' data_type: TYPE_FP32 dims: 1 ^reshape {} }",
         "cannot have empty reshape for non-batching model"},
        {INPUT("dims: 1 ^format: FORMAT_NCHW"), "NHWC/NCHW require 3 dims for m"},
        {INPUT("dims: 1 ^is_shape_tensor: true"), "only supported for TensorRT platform"},
        {INPUT("dims: 1 ^is_non_linear_format_io: true"), "only supported for the TensorRT"},
        {"platform: 'tensorrt_plan' output { name: 'y' data_type: TYPE_FP32 ^dims: 1 "
         "is_non_linear_format_io: true }",
         "Non-linear IO format output requires 3 dims"},
        {MODEL "output { name: 'y' data_type: TYPE_FP32 dims: 1 ^label_filename: 'a/.././../l' }",
         "is outside model directory"},
        {TENSORS "^batch_input {}", "'BATCH_ELEMENT_COUNT' expects 1 source input, got 0 for m"},
        {TENSORS "batch_input { ^source_input: 'X' }", "name 'X' for m; did you mean 'x'?"},
        {TENSORS "batch_input { source_input: 'x' ^data_type: TYPE_INT64 }", "TYPE_INT32 or"},
        {TENSORS "batch_output { ^source_input: ['x', 'x'] }", "expects 1 source input, got 2"},
        {TENSORS "batch_output { source_input: 'x' ^target_name: 'z' }", "target output name 'z'"},
        {TENSORS "batch_output { source_input: 'x' ^target_name: ['y', 'y'] }", "specified once"},
    };
    assert_refused(examples, WK_COUNT_OF(examples));
}

static void refuses_bad_batching(void **state)
{
    (void)state;
    static const example examples[] = {
        {DYNAMIC("^preferred_batch_size: 0"), "preferred size must be positive for m"},
        {DYNAMIC("^preferred_batch_size: [2, 5]"), "for m; found 5, and 'max_batch_size' is 4"},
        {MODEL "^dynamic_batching { priority_levels: 2 }", "level must be in range [1, 2] for m"},
        {DYNAMIC("priority_levels: 2 ^default_priority_level: 3"), "must be in range [1, 2]"},
        {DYNAMIC("priority_levels: 2 default_priority_level: 1 priority_queue_policy { ^key: 3 }"),
         "must have priority level in range [1, 2] for m; found 3"},
        {DYNAMIC("priority_levels: 2 default_priority_level: 1 ^preserve_ordering: true"),
         "Only one priority level is allowed"},
        {DYNAMIC("preserve_ordering: true default_queue_policy { ^timeout_action: DELAY "
                 "default_timeout_microseconds: 1 }"),
         "can not have DELAY"},
        {DYNAMIC("preserve_ordering: true priority_queue_policy { key: 1 value { "
                 "^timeout_action: DELAY default_timeout_microseconds: 1 } }"),
         "can not have DELAY"},
    };
    assert_refused(examples, WK_COUNT_OF(examples));
}

static void refuses_bad_sequences(void **state)
{
    (void)state;
    static const example examples[] = {
        {SEQUENCE("") "response_cache { ^enable: true }", "with sequence batching scheduler"},
        {SEQUENCE("^control_input {}"), "control tensor must have a name for m"},
        {SEQUENCE("control_input [{ name: 'c' }, { ^name: 'c' }]"), "for multiple control kinds"},
        {SEQUENCE("control_input { name: 'c' control [{ int32_false_true: [0, 1] }, ^{}] }"),
         "specifies multiple CONTROL_SEQUENCE_START tensors for m"},
        {SEQUENCE("control_input { name: 'c' ^control {} }"), "must specify either 'int32_false"},
        {SEQUENCE(
             "control_input { name: 'c' ^control { int32_false_true: 0 fp32_false_true: 1 } }"),
         "specifies more than one from"},
        {CONTROL("^bool_false_true: true"), "'bool_false_true' must have exactly 2 entries"},
        {SEQUENCE("control_input { name: 'c' ^control { kind: 3 fp32_false_true: 1 } }"),
         "must not specify either"},
        {CONTROL("kind: CONTROL_SEQUENCE_CORRID ^data_type: TYPE_FP32"), "unexpected data type"},
        {SEQUENCE("oldest { ^preferred_batch_size: 5 }"), "preferred batch size must be <= max"},
        {SEQUENCE("direct { ^minimum_slot_utilization: 1.5 }"), "must be in range (0.0, 1.0]"},
        {SEQUENCE("direct { ^minimum_slot_utilization: nan }"), "must be in range (0.0, 1.0]"},
        {STATE("} state { ^input_name: 's' output_name: 'p'"), "input name 's' specified more"},
        {STATE("} state { input_name: 't' ^output_name: 'o'"), "output name 'o' specified more"},
        {SEQUENCE("control_input { name: 's' } state { ^input_name: 's' output_name: 'o' }"),
         "a name of its own"},
        {SEQUENCE(
             "control_input { name: 'c' control [{ int32_false_true: [0, 1] }, { ^kind: 1 }] }"),
         "for multiple control kinds"},
        {SEQUENCE("^state { input_name: 's' }"), "needs both input_name and output_name"},
        {SEQUENCE("^state { input_name: 's' output_name: 'o' }"), "must specify 'data_type'"},
        {STATE("^dims: -2"), "has the dimension -2"},
        {STATE("^use_growable_memory: true"), "also needs use_same_buffer_for_input_output"},
        {STATE(INITIAL("^data_file: 'a/../../b'")), "is not a file in the model's folder"},
        {STATE("initial_state [{}, ^{}]"), "exactly one or zero element"},
        {STATE("initial_state { ^data_type: TYPE_FP32 }"), "does not match the state data type"},
        {STATE("^initial_state { data_type: TYPE_INT32 }"), "Field 'name' must be set"},
        {STATE("dims: 1 " INITIAL("^dims: [1, 1]")), "state input 's'. 2 != 1"},
        {STATE("dims: -1 " INITIAL("^dims: -1")), "contains variable dimensions"},
        {STATE("dims: 2 " INITIAL("^dims: 3")), "dim description. 3 != 2"},
        {STATE("dims: 2 ^" INITIAL("dims: 2")), "to have state_data set"},
    };
    assert_refused(examples, WK_COUNT_OF(examples));
}

static void refuses_bad_ensembles(void **state)
{
    (void)state;
    static const example examples[] = {
        {"^platform: 'ensemble'", "ensemble scheduling must be set for ensemble m"},
        {MODEL "^ensemble_scheduling {}", "cannot be set for model 'm' whose platform is not"},
        {ENSEMBLE("") "^backend: 'b'", "must have platform type 'ensemble' and empty backend"},
        {ENSEMBLE("") "^instance_group {}", "instance group should not be specified"},
        {ENSEMBLE("") "^optimization {}", "optimization should not be specified"},
        {ENSEMBLE("") "^model_warmup {}", "model_warmup can not be specified"},
        {"platform: 'ensemble' ^ensemble_scheduling {}", "must specify 'step' for ensemble 'm'"},
        {ENSEMBLE("^step {}"), "must specify 'model_name' in step 0 of ensemble 'm'"},
        {ENSEMBLE("^" STEP("")), "must specify 'input_map'"},
        {ENSEMBLE("^" STEP(READS("x"))), "must specify 'output_map'"},
        {ENSEMBLE(STEP(READS("x") WRITES("y")) STEP(READS("x") "output_map { ^value: 'y' }")),
         "'y' can appear in an output map only once for ensemble 'm' step 1"},
        {ENSEMBLE(STEP(READS("x") WRITES("y"))) "input { ^name: 'i' }", "ensemble input 'i'"},
        {ENSEMBLE(STEP(READS("x") WRITES("y"))) "output { ^name: 'o' }", "ensemble output 'o'"},
        {ENSEMBLE(STEP(READS("x") WRITES("y"))
                      STEP(READS("o") WRITES("t"))) "output { ^name: 'o' }",
         "output 'o' for ensemble 'm' is not written ("},
        {ENSEMBLE(STEP(READS("x") "input_map { ^value: 'typo' }" WRITES("y"))),
         "tensors, 'typo', is not connected; it is no input of the ensemble and no step writes it"},
        {ENSEMBLE(STEP(READS("x") "input_map { ^value: 't' }" WRITES("y"))
                      STEP(READS("y") WRITES("t"))),
         "the steps form a cycle"},
        {ENSEMBLE(STEP(READS("x") WRITES("y") "output_map { ^value: 't' }")),
         "ensemble tensor 't' is unused in ensemble 'm'"},
    };
    assert_refused(examples, WK_COUNT_OF(examples));
}

static void accepts_the_edges(void **state)
{
    (void)state;
    static const char *const texts[] = {
        "backend: 'python' platform: 'anything'",
        MODEL "instance_group { count: 4096 }",
        INPUT("dims: [2, 4, -1, 6] reshape { shape: [8, -1, 1, 6] }"),
        INPUT("dims: [1, 1] reshape {}"),
        INPUT("dims: 9223372036854775807"),
        MODEL "output { name: 'y' data_type: TYPE_FP32 dims: 1 label_filename: '1/../..txt' }",
        TENSORS "batch_input { source_input: 'x' data_type: TYPE_INT32 } "
                "batch_output { source_input: 'x' target_name: 'y' }",
        DYNAMIC(
            "priority_levels: 18446744073709551615 default_priority_level: 18446744073709551615"),
        DYNAMIC("preserve_ordering: true default_queue_policy { timeout_action: DELAY }"),
        CONTROL("kind: CONTROL_SEQUENCE_CORRID data_type: TYPE_STRING"),
        STATE("dims: -1 " INITIAL("dims: 0 zero_data: true")),
        WARMUP("data_type: TYPE_FP32 dims: 2 random_data: true"),
        MODEL "model_warmup { inputs { key: 'never run' } }",
        ENSEMBLE(STEP(READS("a") READS("b") WRITES("y")) STEP(READS("x") WRITES("a") WRITES("b"))),
    };
    for (size_t i = 0; i < WK_COUNT_OF(texts); i++) {
        wk_config *config = parsed(texts[i]);
        assert_ok(complete(config));
        wk_config_free(config);
    }
}

static void gives_no_position_for_json(void **state)
{
    (void)state;
    wk_config *config;
    assert_ok(wk_config_parse_json(WK_STR("{\"backend\":\"b\",\"input\":[{}]}"), &config));
    wk_error *err = complete(config);
    assert_string_equal(err->message, "model input must specify 'name' for m");
    wk_error_free(err);
    wk_config_free(config);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(refuses_bad_identity),       cmocka_unit_test(refuses_bad_tensors),
        cmocka_unit_test(refuses_bad_batching),       cmocka_unit_test(refuses_bad_sequences),
        cmocka_unit_test(refuses_bad_ensembles),      cmocka_unit_test(accepts_the_edges),
        cmocka_unit_test(gives_no_position_for_json),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
