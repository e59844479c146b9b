/* netdef_fuzz.c: a Caffe2 model, through its translation. What comes out must be an ONNX model.
 * The parts are its ports, its init net and its net. The ports are words: NAME for an output, and
 * NAME:TYPE:SIZE,SIZE... for an input. A leading `b` word says that the model batches. */
#include "caffe2/translate.h"
#include "fuzz.h"
#include "onnxruntime/control_flow.h"

#define MOST_PORTS 8

/* False for what a config could not say. */
static bool read_input(wk_str word, bool batches, wk_c2_tensor *tensor)
{
    tensor->type = wk_type_from_name(wk_str_cut(&word, ':'));
    for (; word.len && tensor->rank < WK_COUNT_OF(tensor->dims); tensor->rank++) {
        int64_t *size = &tensor->dims[tensor->rank];
        if (!wk_str_to_i64(wk_str_cut(&word, ','), size) || (*size < 1 && *size != -1))
            return false;
    }
    if (batches)
        tensor->dims[0] = -1;
    return tensor->type != WK_TYPE_INVALID && tensor->rank;
}

static bool read_ports(wk_str words, wk_arena *arena, wk_c2_job *job)
{
    job->batches = wk_str_eq(wk_str_cut(&words, ' '), WK_STR("b"));
    while (words.len && job->input_count < MOST_PORTS && job->output_count < MOST_PORTS) {
        wk_str word = wk_str_cut(&words, ' ');
        wk_c2_port port = {.name = wk_arena_text(arena, wk_str_cut(&word, ':'))};
        if (!word.len)
            job->outputs[job->output_count++] = port;
        else if (read_input(word, job->batches, &port.tensor))
            job->inputs[job->input_count++] = port;
        else
            return false;
    }
    return job->output_count;
}

static wk_error *translate(wk_str nets, wk_c2_job *job, wk_arena *arena, wk_onnx_writer *writer)
{
    wk_str init = fuzz_take_part(&nets);
    init.ptr = wk_arena_copy(arena, init.ptr, init.len);
    WK_TRY(wk_c2_net_parse("init", init, arena, &job->init));
    WK_TRY(wk_c2_net_parse("net", nets, arena, &job->net));
    return wk_c2_translate(job, writer);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    wk_str input = fuzz_input(data, size);
    wk_c2_port inputs[MOST_PORTS], outputs[MOST_PORTS];
    wk_c2_job job = {.inputs = inputs, .outputs = outputs};
    wk_arena arena = {0};
    wk_onnx_writer writer = {0};
    wk_buf onnx = {0};
    if (read_ports(fuzz_take_part(&input), &arena, &job) &&
        fuzz_accepts(translate(input, &job, &arena, &writer)) &&
        fuzz_accepts(wk_onnx_finish(&writer, &onnx))) {
        FUZZ_CHECK(wk_onnx_runs_straight(wk_buf_str(&onnx)));
        for (size_t i = 0; i < job.output_count; i++)
            FUZZ_CHECK(outputs[i].tensor.value);
    }
    fuzz_show(wk_buf_str(&onnx));
    wk_buf_fini(&onnx);
    wk_onnx_writer_fini(&writer);
    wk_arena_fini(&arena);
    return 0;
}
