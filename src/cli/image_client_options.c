/* image_client_options.c: the image clients' flags. The letters are those of Triton's C++ clients,
 * and the long names those of its Python one. */
#include "base/clock.h"
#include "cli/image_client.h"
#include "cli/remote.h"

typedef enum {
    MODEL,
    MODEL_VERSION,
    BATCH_SIZE,
    CLASSES,
    SCALING,
    SIZE,
    PROTOCOL,
    URL,
    ASYNC,
    STREAMING,
    ACCESS,
    ACCESS_END = ACCESS + WK_ACCESS_FLAG_COUNT - 1,
    TIMEOUT,
    STYLE,
    DUMP,
    VERBOSE,
    HELP,
    OPTION_COUNT,
} option_id;

static const wk_flag options[OPTION_COUNT] = {
    [MODEL] = {"model-name", WK_FLAG_TEXT, "NAME", .help = "The model. Required.", .letter = 'm'},
    [MODEL_VERSION] = {"model-version", WK_FLAG_INTEGER, .min = -1, .max = INT64_MAX,
                       .initial = "-1", .help = "Its version; -1 is the latest.", .letter = 'x'},
    [BATCH_SIZE] = {"batch-size", WK_FLAG_INTEGER, .min = 1, .initial = "1",
                    .help = "Images in a request. The last batch wraps to the first image.",
                    .letter = 'b'},
    [CLASSES] = {"classes", WK_FLAG_INTEGER, .min = 1, .initial = "1",
                 .help = "Top classes to print for each image.", .letter = 'c'},
    [SCALING] = {"scaling", WK_FLAG_TEXT, "NONE|INCEPTION|VGG|ONE255|IMAGENET", "NONE",
                 .help = "How pixels are scaled; use what the model was trained with.",
                 .letter = 's'},
    [SIZE] = {"size", WK_FLAG_TEXT, "WIDTHxHEIGHT",
              .help = "The image size, for a model that takes any."},
    [PROTOCOL] = WK_PROTOCOL_FLAG,
    [URL] = WK_URL_FLAG,
    [ASYNC] = {"async", WK_FLAG_SWITCH, .help = "Keep several requests in flight.", .letter = 'a'},
    [STREAMING] = {"streaming", WK_FLAG_SWITCH, .help = "The same, on one gRPC stream."},
    [ACCESS] = WK_ACCESS_FLAGS,
    [TIMEOUT] = WK_TIMEOUT_FLAG("300"),
    [STYLE] = {"output-style", WK_FLAG_CHOICE, "1.12|current", "1.12",
               .help = "Print classes as this release of Triton's client does."},
    [DUMP] = {"dump", WK_FLAG_TEXT, "FILE", .help = "Write the first image's tensor to a file.",
              .letter = 'p'},
    [VERBOSE] = {"verbose", WK_FLAG_SWITCH, .help = "Describe the model and each request.",
                 .letter = 'v'},
    [HELP] = {"help", WK_FLAG_SWITCH, .help = "Print this.", .letter = 'h'},
};

static const wk_flag_table table = {options, sizeof options[0], OPTION_COUNT};

static wk_error *read_size(const char *text, wk_image_options *out)
{
    wk_str rest = wk_str_of(text);
    uint64_t width;
    uint64_t height;
    if (!wk_str_to_u64(wk_str_cut(&rest, 'x'), &width) || !wk_str_to_u64(rest, &height) ||
        width == 0 || height == 0 || width > INT32_MAX || height > INT32_MAX)
        return wk_errorf(WK_INVALID_ARG, "--size: expected a size such as 224x224, got '%s'", text);
    out->width = (uint32_t)width;
    out->height = (uint32_t)height;
    return NULL;
}

static wk_error *settle(const wk_flag_value *values, wk_image_options *out)
{
    if (out->path_count == 0)
        return wk_errorf(WK_INVALID_ARG, "image file or image folder must be specified");
    bool grpc = values[PROTOCOL].number == 1;
    bool streaming = values[STREAMING].number;
    if (streaming && !grpc)
        return wk_errorf(WK_INVALID_ARG,
                         "Streaming is only allowed with gRPC protocol: add -i grpc");

    out->model.name = values[MODEL].text;
    out->model.version = values[MODEL_VERSION].number < 0 ? NULL : values[MODEL_VERSION].text;
    out->client.protocol =
        streaming ? WK_CLIENT_GRPC_STREAM : (grpc ? WK_CLIENT_GRPC : WK_CLIENT_HTTP);
    out->client.url = values[URL].text;
    out->client.timeout_ns = (uint64_t)values[TIMEOUT].number * WK_SECOND;
    out->batch_size = (uint32_t)values[BATCH_SIZE].number;
    out->classes = (uint32_t)values[CLASSES].number;
    out->dump_path = values[DUMP].text;
    out->async = streaming || values[ASYNC].number;
    out->verbose = values[VERBOSE].number;
    out->current_style = values[STYLE].number == 1;
    return NULL;
}

wk_error *wk_image_options_parse(int argc, char **argv, wk_arena *arena, wk_image_options *out)
{
    (void)argc;
    wk_command_line line;
    WK_TRY(wk_flag_read_all(&table, argv + 1, arena, &line));
    *out = (wk_image_options){
        .paths = line.words, .path_count = line.word_count, .help = line.values[HELP].number};
    WK_TRY(wk_remote_read_access(&line, ACCESS, arena, &out->client));
    if (out->help)
        return NULL;
    const wk_flag_value *values = line.values;
    if (!values[MODEL].text || !values[MODEL].text[0])
        return wk_errorf(WK_INVALID_ARG, "-m flag must be specified: name the model to use");
    WK_TRY(settle(values, out));
    WK_TRY(wk_image_scaling_find(wk_str_of(values[SCALING].text), &out->scaling));
    return values[SIZE].text ? read_size(values[SIZE].text, out) : NULL;
}

void wk_image_options_describe(FILE *out)
{
    fputs("Usage: image_client -m MODEL [OPTION...] FILE|FOLDER...\n"
          "Classifies JPEG and PNG images with a model on a whelk or Triton server.\n\n"
          "Examples:\n"
          "  image_client -m resnet -s INCEPTION mug.jpg\n"
          "  image_client -m resnet -s INCEPTION -i grpc -b 2 -c 3 images/\n\n"
          "Options:\n",
          out);
    wk_flag_describe_all(out, &table);
}

/* ---- ensemble_image_client has those that do not concern pixels ---- */

static const option_id ensemble_ids[] = {
    MODEL,      MODEL_VERSION, CLASSES,    PROTOCOL, URL,   ACCESS, ACCESS + 1, ACCESS + 2,
    ACCESS + 3, ACCESS + 4,    ACCESS_END, TIMEOUT,  STYLE, DUMP,   VERBOSE,    HELP};

#define ENSEMBLE_COUNT WK_COUNT_OF(ensemble_ids)

static wk_flag_table ensemble_table(wk_flag rows[ENSEMBLE_COUNT])
{
    for (size_t i = 0; i < ENSEMBLE_COUNT; i++) {
        rows[i] = options[ensemble_ids[i]];
        if (ensemble_ids[i] == MODEL)
            rows[i].help = "The model; by default " WK_V1_ENSEMBLE ", or else " WK_V2_ENSEMBLE ".";
        if (ensemble_ids[i] == DUMP)
            rows[i].help = "Has no effect, as in Triton's client.";
    }
    return (wk_flag_table){rows, sizeof *rows, ENSEMBLE_COUNT};
}

wk_error *wk_ensemble_options_parse(char **argv, wk_arena *arena, wk_image_options *out)
{
    wk_flag rows[ENSEMBLE_COUNT];
    wk_flag_table own = ensemble_table(rows);
    wk_command_line line;
    WK_TRY(wk_flag_read_all(&own, argv + 1, arena, &line));
    *out = (wk_image_options){.paths = line.words, .path_count = line.word_count};
    wk_flag_value values[OPTION_COUNT] = {0};
    for (size_t i = 0; i < ENSEMBLE_COUNT; i++) {
        values[ensemble_ids[i]] = line.values[i];
        if (ensemble_ids[i] == ACCESS)
            WK_TRY(wk_remote_read_access(&line, i, arena, &out->client));
    }
    out->help = values[HELP].number;
    return out->help ? NULL : settle(values, out);
}

void wk_ensemble_options_describe(FILE *out)
{
    fputs("Usage: ensemble_image_client [OPTION...] FILE|FOLDER...\n"
          "Sends image files to a model that decodes and classifies them, on a whelk or\n"
          "Triton server.\n\n"
          "Examples:\n"
          "  ensemble_image_client mug.jpg\n"
          "  ensemble_image_client -m preprocess_resnet50_ensemble -c 3 images/\n\n"
          "Options:\n",
          out);
    wk_flag rows[ENSEMBLE_COUNT];
    wk_flag_table own = ensemble_table(rows);
    wk_flag_describe_all(out, &own);
}
