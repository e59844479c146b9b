/* infer.c: the command line of `whelk infer`, and its one request. Files are read, and the folder
 * for the answer is made, before anything is sent. */
#include "cli/infer.h"

#include "base/clock.h"
#include "base/file.h"

enum {
    URL,
    PROTOCOL,
    ACCESS,
    ACCESS_END = ACCESS + WK_ACCESS_FLAG_COUNT - 1,
    TIMEOUT,
    MODEL_VERSION,
    HELP,
    SAMPLE,
    SHAPE,
    OUTPUT, /* from here on, flags shape a request or its answer */
    CLASSES,
    SAVE,
    ID,
    PARAMETER,
    SEQUENCE_ID,
    SEQUENCE_START,
    SEQUENCE_END,
    OPTION_COUNT,
};

static const wk_flag options[OPTION_COUNT] = {
    [URL] = WK_URL_FLAG,
    [PROTOCOL] = WK_PROTOCOL_FLAG,
    [ACCESS] = WK_ACCESS_FLAGS,
    [TIMEOUT] = WK_TIMEOUT_FLAG("300"),
    [MODEL_VERSION] = {"model-version", WK_FLAG_INTEGER, .min = -1, .max = INT64_MAX,
                       .initial = "-1", .help = "The model's version; -1 is the latest.",
                       .letter = 'x'},
    [HELP] = {"help", WK_FLAG_SWITCH, .help = "Print this.", .letter = 'h'},
    [SAMPLE] = {"sample", WK_FLAG_SWITCH,
                .help = "Print a request that the model accepts, and send none."},
    [SHAPE] = {"shape", WK_FLAG_TEXT, "NAME=SIZE,...",
               .help = "An input's shape in the sample, where a free size is otherwise 1. May be "
                       "repeated."},
    [OUTPUT] = {"output", WK_FLAG_TEXT, "NAME",
                .help = "Ask for this output, in place of all. May be repeated.", .letter = 'o'},
    [CLASSES] = {"classes", WK_FLAG_INTEGER, .min = 1,
                 .help = "Ask for this many top classes of each output, in place of its values.",
                 .letter = 'c'},
    [SAVE] = {"save", WK_FLAG_TEXT, "DIR",
              .help = "Write each output to DIR/NAME.npy, in place of printing the answer."},
    [ID] = {"id", WK_FLAG_TEXT, .help = "The request's id."},
    [PARAMETER] = {"parameter", WK_FLAG_TEXT, "NAME=VALUE",
                   .help = "A parameter, such as priority=1. A value is a number, true, false or "
                           "text; double quotes make it text. May be repeated.",
                   .letter = 'p'},
    [SEQUENCE_ID] = {"sequence-id", WK_FLAG_TEXT, "ID",
                     .help = "The sequence that the request belongs to: a number or text."},
    [SEQUENCE_START] = {"sequence-start", WK_FLAG_SWITCH, .help = "It is the sequence's first."},
    [SEQUENCE_END] = {"sequence-end", WK_FLAG_SWITCH, .help = "It is the sequence's last."},
};

static const wk_flag_table table = {options, sizeof options[0], OPTION_COUNT};

typedef struct {
    const char *path;
    wk_client_tensor tensor;
    bool is_named; /* else the model is asked which input it is for */
} array_file;

typedef struct {
    wk_arena arena;
    wk_command_line line;
    wk_client_config config;
    wk_remote remote;
    wk_model_name model;
    const Inference__ModelMetadataResponse *metadata; /* asked for only if a name is missing */
    wk_draft draft;
    array_file *arrays;
    size_t array_count;
    wk_inference inference;
} run;

/* ---- Files ---- */

/* Where NAME ends in NAME=FILE, or NULL. Either may hold '=' itself. */
static const char *find_separator(const char *word)
{
    if (wk_path_exists(word))
        return NULL;
    for (const char *at = word; (at = strchr(at, '=')); at++)
        if (wk_path_exists(at + 1))
            return at;
    return strchr(word, '=');
}

static wk_error *read_array(run *r, const char *word, const char *separator)
{
    array_file *array = &r->arrays[r->array_count++];
    array->path = separator ? separator + 1 : word;
    array->is_named = separator != NULL;
    array->tensor.name =
        wk_arena_text(&r->arena, (wk_str){word, separator ? (size_t)(separator - word) : 0});
    if (!array->tensor.name)
        return wk_error_no_memory();
    wk_error *err = wk_draft_read_npy(&r->draft, array->path, &array->tensor);
    if (err && err->code == WK_NOT_FOUND && !strcasestr(array->path, ".np"))
        err = wk_error_append(err, "; NAME= takes a .npy file. Values go in a JSON request, such "
                                   "as --sample prints");
    return err;
}

static wk_error *read_files(run *r)
{
    const char *request = NULL;
    r->arrays = wk_arena_array(&r->arena, r->line.word_count, sizeof *r->arrays);
    if (!r->arrays)
        return wk_error_no_memory();
    for (size_t i = 1; i < r->line.word_count; i++) {
        const char *word = r->line.words[i];
        const char *separator = find_separator(word);
        const char *extension = strrchr(word, '.');
        if (word[0] == '{')
            return wk_errorf(WK_INVALID_ARG, "give JSON in a file, or on standard input with '-'");
        if (separator || (extension && strncasecmp(extension, ".np", 3) == 0)) {
            WK_TRY(read_array(r, word, separator));
        } else if (request) {
            return wk_errorf(WK_INVALID_ARG, "'%s' and '%s' are two requests; send one at a time",
                             request, word);
        } else {
            request = word;
            WK_TRY(wk_draft_read_json(&r->draft, word));
        }
    }
    return NULL;
}

static wk_error *need_metadata(run *r)
{
    return r->metadata
               ? NULL
               : wk_client_model_metadata(r->remote.client, r->model, &r->arena, &r->metadata);
}

/* The model's only input, or the one that the file is named after. */
static wk_error *name_array(run *r, array_file *array)
{
    WK_TRY(need_metadata(r));
    const char *file = wk_path_name(array->path);
    wk_str stem = {file, (size_t)(strrchr(file, '.') - file)};
    for (size_t i = 0; i < r->metadata->n_inputs; i++) {
        array->tensor.name = r->metadata->inputs[i]->name;
        if (r->metadata->n_inputs == 1 || wk_str_eq(stem, wk_str_of(array->tensor.name)))
            return NULL;
    }
    wk_error *err = wk_errorf(WK_INVALID_ARG,
                              "cannot tell which input '%s' is for: write NAME=%s. Model '%s' has",
                              array->path, array->path, r->model.name);
    for (size_t i = 0; i < r->metadata->n_inputs; i++)
        err = wk_error_append(err, "%s '%s'", i ? "," : "", r->metadata->inputs[i]->name);
    return r->metadata->n_inputs ? err : wk_error_append(err, " no inputs");
}

static wk_error *add_arrays(run *r)
{
    for (array_file *array = r->arrays; array < r->arrays + r->array_count; array++) {
        if (!array->is_named)
            WK_TRY(name_array(r, array));
        for (const array_file *earlier = r->arrays; earlier < array; earlier++)
            if (strcmp(earlier->tensor.name, array->tensor.name) == 0)
                return wk_errorf(WK_INVALID_ARG, "'%s' and '%s' are both for input '%s'",
                                 earlier->path, array->path, array->tensor.name);
        WK_TRY(wk_draft_set_input(&r->draft, &array->tensor));
    }
    return NULL;
}

/* ---- Flags ---- */

static wk_error *apply_flag(wk_draft *draft, const wk_flag_use *use)
{
    const char *text = use->value.text;
    const char *truth = use->value.number ? "true" : "false";
    const char *equals = strchr(text, '=');
    switch (use->row) {
    case OUTPUT:
        return wk_draft_set_output(draft, (wk_client_output){.name = text});
    case ID:
        draft->id = text;
        return NULL;
    case PARAMETER:
        if (!equals || equals == text)
            return wk_errorf(WK_INVALID_ARG, "expected NAME=VALUE, got '%s'", text);
        return wk_draft_set_parameter(draft, (wk_str){text, (size_t)(equals - text)}, equals + 1);
    case SEQUENCE_ID:
        return wk_draft_set_parameter(draft, WK_STR("sequence_id"), text);
    case SEQUENCE_START:
        return wk_draft_set_parameter(draft, WK_STR("sequence_start"), truth);
    case SEQUENCE_END:
        return wk_draft_set_parameter(draft, WK_STR("sequence_end"), truth);
    default:
        return NULL;
    }
}

static wk_error *apply_flags(run *r)
{
    if (r->line.values[OUTPUT].text)
        r->draft.output_count = 0;
    for (const wk_flag_use *use = r->line.uses; use < r->line.uses + r->line.use_count; use++)
        WK_TRY(wk_error_wrap(apply_flag(&r->draft, use), "--%s", options[use->row].name));
    return NULL;
}

/* Classes are asked of an output by its name. */
static wk_error *ask_for_classes(run *r)
{
    if (r->draft.output_count == 0) {
        WK_TRY(need_metadata(r));
        for (size_t i = 0; i < r->metadata->n_outputs; i++)
            WK_TRY(wk_draft_set_output(&r->draft,
                                       (wk_client_output){.name = r->metadata->outputs[i]->name}));
    }
    for (uint32_t i = 0; i < r->draft.output_count; i++)
        r->draft.outputs[i].classes = (uint32_t)r->line.values[CLASSES].number;
    return NULL;
}

/* ---- Running ---- */

static wk_error *exchange(run *r)
{
    const wk_draft *draft = &r->draft;
    r->inference = (wk_inference){.model = r->model,
                                  .id = draft->id,
                                  .parameters = draft->parameters,
                                  .parameter_count = draft->parameter_count,
                                  .inputs = draft->inputs,
                                  .input_count = draft->input_count,
                                  .wanted = draft->outputs,
                                  .wanted_count = draft->output_count};
    WK_TRY(wk_client_infer(r->remote.client, &r->inference));
    wk_inference_wait(&r->inference);
    return r->inference.error ? wk_error_copy(r->inference.error) : NULL;
}

static wk_error *infer(run *r)
{
    const char *folder = r->line.values[SAVE].text;
    if (r->line.values[SHAPE].text)
        return wk_errorf(WK_INVALID_ARG, "--shape goes with --sample; a file has its own shapes");
    if (r->line.word_count == 1)
        return wk_errorf(WK_INVALID_ARG, "name the model, and then a JSON request or .npy files; "
                                         "--sample prints a request to start from");
    r->draft.arena = &r->arena;
    WK_TRY(read_files(r));
    WK_TRY(apply_flags(r));
    WK_TRY(wk_remote_open(&r->remote, &r->config));
    WK_TRY(add_arrays(r));
    if (r->line.values[CLASSES].number)
        WK_TRY(ask_for_classes(r));
    if (folder)
        WK_TRY(wk_answer_prepare_folder(folder));
    WK_TRY(exchange(r));
    return folder ? wk_answer_save(&r->inference, folder) : wk_answer_print(&r->inference);
}

static wk_error *sample(run *r)
{
    const char **shapes =
        (const char **)wk_arena_array(&r->arena, r->line.use_count, sizeof *shapes);
    size_t shape_count = 0;
    if (!shapes)
        return wk_error_no_memory();
    if (r->line.word_count > 1)
        return wk_errorf(WK_INVALID_ARG, "--sample sends nothing, so leave out '%s'",
                         r->line.words[1]);
    for (const wk_flag_use *use = r->line.uses; use < r->line.uses + r->line.use_count; use++) {
        if (use->row >= OUTPUT)
            return wk_errorf(WK_INVALID_ARG, "--sample sends nothing, so leave out --%s",
                             options[use->row].name);
        if (use->row == SHAPE)
            shapes[shape_count++] = use->value.text;
    }
    WK_TRY(wk_remote_open(&r->remote, &r->config));
    return wk_sample_print(r->remote.client, r->model, shapes, shape_count, &r->arena);
}

static wk_error *start(run *r)
{
    const wk_flag_value *values = r->line.values;
    if (r->line.word_count == 0 || !*r->line.words[0])
        return wk_errorf(WK_INVALID_ARG, "name a model: whelk infer MODEL request.json");
    r->model = (wk_model_name){
        r->line.words[0], values[MODEL_VERSION].number < 0 ? NULL : values[MODEL_VERSION].text};
    r->config = (wk_client_config){.protocol = (wk_client_protocol)values[PROTOCOL].number,
                                   .url = values[URL].text,
                                   .timeout_ns = (uint64_t)values[TIMEOUT].number * WK_SECOND};
    WK_TRY(wk_remote_read_access(&r->line, ACCESS, &r->arena, &r->config));
    return values[SAMPLE].number ? sample(r) : infer(r);
}

static void print_help(void)
{
    fputs("Usage: whelk infer MODEL [REQUEST.json|-] [[NAME=]FILE.npy ...] [OPTION...]\n"
          "       whelk infer MODEL --sample\n"
          "Sends one request to a model on a whelk or Triton server, and prints the answer.\n"
          "The request is in KServe's JSON. Each .npy file adds or replaces one input.\n\n"
          "Examples:\n"
          "  whelk infer resnet --sample > request.json\n"
          "  whelk infer resnet request.json --classes 3\n"
          "  whelk infer resnet image.npy --save out\n\n"
          "Options:\n",
          stdout);
    wk_flag_describe_all(stdout, &table);
}

int wk_infer_main(int argc, char **argv)
{
    (void)argc;
    run r = {0};
    wk_error *err = wk_flag_read_all(&table, argv + 1, &r.arena, &r.line);
    if (!err && r.line.values[HELP].number)
        print_help();
    else if (!err)
        err = start(&r);
    wk_remote_close(&r.remote);
    wk_inference_fini(&r.inference);
    wk_arena_fini(&r.arena);
    return wk_terminal_finish(err, EXIT_SUCCESS);
}
