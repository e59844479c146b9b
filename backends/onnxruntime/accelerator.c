/* accelerator.c: see accelerator.h. */
#include "onnxruntime/accelerator.h"

#include "base/cpu.h"
#include "onnxruntime/providers.h"

#define WHELK_OPTIONAL
#include "whelk/whelk.h"

#include <malloc.h>

#define BORROWED "openvino."
#define THREADS_KEY "intra_op_thread_count"

/* What only a load needs. */
typedef struct {
    wk_ov_options options;
    char *path;
    wk_graph graph;
    wk_signature signature;
} load_state;

const char *WHELKBACKEND_SharesEngineWith(void)
{
    return "openvino";
}

bool wk_ort_is_openvino_setting(const char *key, const char *value)
{
    (void)value;
    return wk_str_starts(wk_str_of(key), WK_STR(BORROWED));
}

static wk_error *check_ports(const wk_port *ports, size_t count, const char *role)
{
    for (size_t i = 0; i < count; i++) {
        const wk_port *port = &ports[i];
        if (port->optional || port->type == WK_TYPE_BYTES || port->type == WK_TYPE_FP64)
            return wk_errorf(WK_UNSUPPORTED, "%s '%s' is %s, which OpenVINO lacks", role,
                             port->name, port->optional ? "optional" : wk_type_name(port->type));
    }
    return NULL;
}

/* The count is for one run, as it is in ONNX Runtime, and a stream does one run at a time. Without
 * a count one stream has all the threads, which gives a lone request the quickest answer. */
static int share_threads(const wk_ort_opener *opener, const wk_hosted_model *model,
                         wk_ov_options *options)
{
    const json_t *given =
        json_object_get(json_object_get(model->config, "parameters"), THREADS_KEY);
    int pool = opener->config.intra_op_threads > 0 ? opener->config.intra_op_threads : 0;
    int64_t each = 0;
    if (options->threads)
        return 1;
    options->threads = pool;
    if (!wk_str_to_i64(wk_str_trim(wk_str_of(wk_json_text(given, "string_value"))), &each) ||
        each <= 0)
        return 1;
    int streams = WK_MAX(WK_MIN(wk_ov_instance_count(model), (int)(wk_cpu_budget() / each)), 1);
    options->threads = (int)each * streams;
    return streams;
}

static wk_error *compile(const wk_ort_opener *opener, const wk_hosted_model *model,
                         const wk_signature *signature, wk_ov_network *network, load_state *load)
{
    if (wk_hosted_model_gpus(model))
        return wk_errorf(WK_UNSUPPORTED, "the model has an instance on a GPU");
    WK_TRY(check_ports(signature->inputs, signature->input_count, "input"));
    WK_TRY(check_ports(signature->outputs, signature->output_count, "output"));
    WK_TRY(wk_ov_options_init_tuning(&load->options, model->name,
                                     json_object_get(wk_ort_find_openvino(model), "parameters")));
    const json_t *settings = json_object_get(opener->settings, "cmdline");
    WK_TRY(wk_ov_open(wk_json_text(settings, BORROWED "library"), model));
    WK_TRY(wk_hosted_model_file(model, "model.onnx", &load->path));
    WK_TRY(wk_ov_network_read(network, &load->options, load->path));

    /* The two engines may infer other types or shapes from one file. */
    WK_TRY(wk_ov_network_describe(network, signature, &load->graph));
    WK_TRY(wk_signature_init(&load->signature, model->name, model->config));
    WK_TRY(wk_graph_check(&load->graph, &load->signature));
    int streams = share_threads(opener, model, &load->options);
    return wk_ov_network_compile(network, &load->options, model, streams);
}

/* The session has read the parameters, but now only the count of threads has an effect. */
static wk_error *warn_of_unused_settings(const wk_hosted_model *model)
{
    static const wk_setting used[] = {{.name = THREADS_KEY, .kind = WK_SETTING_TEXT}, {0}};
    const json_t *optimization = json_object_get(model->config, "optimization");
    if (wk_json_number(json_object_get(optimization, "graph"), "level"))
        WK_HOST_LOG(WARN, "model '%s': optimization.graph.level has no effect on OpenVINO",
                    model->name);
    const char *threads = NULL;
    return wk_settings_of_model(model, used, (void *)&threads);
}

wk_error *wk_ort_accelerate(const wk_ort_opener *opener, const wk_hosted_model *model,
                            wk_ort_session *session, wk_signature *signature,
                            wk_ov_network *network)
{
    if (!wk_ort_find_openvino(model))
        return NULL;
    load_state load = {0};
    wk_error *why_not = compile(opener, model, signature, network, &load);
    wk_signature_fini(&load.signature);
    wk_arena_fini(&load.graph.arena);
    free(load.path);
    wk_ov_options_fini(&load.options);
    if (why_not) {
        WK_HOST_LOG(WARN,
                    "model '%s': cpu_execution_accelerator 'openvino' has no effect; ONNX Runtime "
                    "runs the model, because %s",
                    model->name, why_not->message);
        wk_error_free(why_not);
        wk_ov_network_fini(network);
        return NULL;
    }

    bool runs_anywhere = session->runs_straight && wk_ov_waits_briefly(model, signature);
    wk_ort_session_fini(session);
    *session = (wk_ort_session){.engine = session->engine};
    malloc_trim(0); /* its copy of the weights */
    wk_ov_network_settle_outputs(network, signature);
    WK_TRY(warn_of_unused_settings(model));
    WK_TRY(wk_hosted_model_set_engine(model, wk_ov_name()));
    return runs_anywhere ? wk_hosted_model_allow_any_thread(model) : NULL;
}
