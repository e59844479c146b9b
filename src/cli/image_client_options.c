/* image_client_options.c: image_client's flags. The letters are those of Triton's C++ client, and
 * the long names those of its Python one. */
#include "base/clock.h"
#include "cli/flag.h"
#include "cli/image_client.h"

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
    HEADER,
    TIMEOUT,
    STYLE,
    DUMP,
    VERBOSE,
    HELP,
    OPTION_COUNT,
} option_id;

typedef struct {
    wk_flag flag;
    char letter;
} option;

static const option options[OPTION_COUNT] = {
    [MODEL] = {{"model-name", WK_FLAG_TEXT, "NAME", .help = "The model. Required."}, 'm'},
    [MODEL_VERSION] = {{"model-version", WK_FLAG_INTEGER, .min = -1, .max = INT64_MAX,
                        .initial = "-1", .help = "Its version; -1 is the latest."},
                       'x'},
    [BATCH_SIZE] = {{"batch-size", WK_FLAG_INTEGER, .min = 1, .initial = "1",
                     .help = "Images in a request. The last batch wraps to the first image."},
                    'b'},
    [CLASSES] = {{"classes", WK_FLAG_INTEGER, .min = 1, .initial = "1",
                  .help = "Top classes to print for each image."},
                 'c'},
    [SCALING] = {{"scaling", WK_FLAG_TEXT, "NONE|INCEPTION|VGG|ONE255|IMAGENET", "NONE",
                  .help = "How pixels are scaled; use what the model was trained with."},
                 's'},
    [SIZE] = {{"size", WK_FLAG_TEXT, "WIDTHxHEIGHT",
               .help = "The image size, for a model that takes any."}},
    [PROTOCOL] = {{"protocol", WK_FLAG_CHOICE, "http|grpc", "http", .help = "The protocol."}, 'i'},
    [URL] = {{"url", WK_FLAG_TEXT, "HOST:PORT",
              .help = "The server; localhost:8000 for HTTP and localhost:8001 for gRPC."},
             'u'},
    [ASYNC] = {{"async", WK_FLAG_SWITCH, .help = "Keep several requests in flight."}, 'a'},
    [STREAMING] = {{"streaming", WK_FLAG_SWITCH, .help = "The same, on one gRPC stream."}},
    [HEADER] = {{"header", WK_FLAG_TEXT, "NAME:VALUE",
                 .help = "A header for every request. May be repeated."},
                'H'},
    [TIMEOUT] = {{"timeout", WK_FLAG_INTEGER, "SECONDS", "300",
                  .help = "How long to wait for each reply; 0 is for ever."}},
    [STYLE] = {{"output-style", WK_FLAG_CHOICE, "1.12|current", "1.12",
                .help = "Print classes as this release of Triton's client does."}},
    [DUMP] = {{"dump", WK_FLAG_TEXT, "FILE", .help = "Write the first image's tensor to a file."},
              'p'},
    [VERBOSE] = {{"verbose", WK_FLAG_SWITCH, .help = "Describe the model and each request."}, 'v'},
    [HELP] = {{"help", WK_FLAG_SWITCH, .help = "Print this."}, 'h'},
};

typedef struct {
    wk_flag_value values[OPTION_COUNT];
    wk_header *headers;
    size_t header_count;
} parser;

static wk_error *set(parser *p, const option *row, wk_flag_value value)
{
    p->values[row - options] = value;
    if (row != &options[HEADER])
        return NULL;
    if (!strchr(value.text, ':'))
        return wk_errorf(WK_INVALID_ARG, "--header: expected NAME:VALUE, got '%s'", value.text);
    wk_str rest = wk_str_of(value.text);
    wk_str name = wk_str_cut(&rest, ':');
    p->headers[p->header_count++] = (wk_header){name, wk_str_trim(rest)};
    return NULL;
}

/* One word of letters, such as -av or -b2, with the next word if that is a value. */
static wk_error *read_letters(parser *p, char ***arguments)
{
    const char *letters = *(*arguments)++ + 1;
    while (*letters) {
        const option *row = options;
        while (row < options + OPTION_COUNT && row->letter != *letters)
            row++;
        if (row == options + OPTION_COUNT)
            return wk_errorf(WK_INVALID_ARG, "unrecognized option '-%c'; --help lists the options",
                             *letters);
        letters++;
        const char *text = "true";
        if (row->flag.kind != WK_FLAG_SWITCH) {
            if (!*letters && !**arguments)
                return wk_errorf(WK_INVALID_ARG, "option '-%c' requires an argument", row->letter);
            text = *letters ? letters : *(*arguments)++;
            letters = "";
        }
        wk_flag_value value;
        WK_TRY(wk_flag_parse(&row->flag, text, &value));
        WK_TRY(set(p, row, value));
    }
    return NULL;
}

static wk_error *read_words(parser *p, char **arguments, wk_image_options *out)
{
    static const wk_flag_table table = {options, sizeof options[0], OPTION_COUNT};
    bool only_paths = false;
    while (*arguments) {
        const char *word = *arguments;
        if (only_paths || word[0] != '-' || !word[1]) {
            out->paths[out->path_count++] = *arguments++;
        } else if (strcmp(word, "--") == 0) {
            only_paths = true;
            arguments++;
        } else if (word[1] == '-') {
            const wk_flag *flag;
            wk_flag_value value;
            WK_TRY(wk_flag_next(&table, &arguments, &flag, &value));
            WK_TRY(set(p, (const option *)flag, value));
        } else {
            WK_TRY(read_letters(p, &arguments));
        }
    }
    return NULL;
}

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

static wk_error *settle(const parser *p, wk_image_options *out)
{
    const wk_flag_value *values = p->values;
    if (!values[MODEL].text || !values[MODEL].text[0])
        return wk_errorf(WK_INVALID_ARG, "-m flag must be specified: name the model to use");
    if (out->path_count == 0)
        return wk_errorf(WK_INVALID_ARG, "image file or image folder must be specified");
    bool grpc = values[PROTOCOL].number == 1;
    bool streaming = values[STREAMING].number;
    if (streaming && !grpc)
        return wk_errorf(WK_INVALID_ARG,
                         "Streaming is only allowed with gRPC protocol: add -i grpc");

    out->model.name = values[MODEL].text;
    out->model.version = values[MODEL_VERSION].number < 0 ? NULL : values[MODEL_VERSION].text;
    out->client = (wk_client_config){
        .protocol = streaming ? WK_CLIENT_GRPC_STREAM : (grpc ? WK_CLIENT_GRPC : WK_CLIENT_HTTP),
        .url = values[URL].text,
        .headers = p->headers,
        .header_count = p->header_count,
        .timeout_ns = (uint64_t)values[TIMEOUT].number * WK_SECOND,
    };
    out->batch_size = (uint32_t)values[BATCH_SIZE].number;
    out->classes = (uint32_t)values[CLASSES].number;
    out->dump_path = values[DUMP].text;
    out->async = streaming || values[ASYNC].number;
    out->verbose = values[VERBOSE].number;
    out->current_style = values[STYLE].number == 1;
    WK_TRY(wk_image_scaling_find(wk_str_of(values[SCALING].text), &out->scaling));
    return values[SIZE].text ? read_size(values[SIZE].text, out) : NULL;
}

wk_error *wk_image_options_parse(int argc, char **argv, wk_arena *arena, wk_image_options *out)
{
    parser p = {.headers = wk_arena_array(arena, (size_t)argc, sizeof *p.headers)};
    *out = (wk_image_options){.paths = wk_arena_array(arena, (size_t)argc, sizeof *out->paths)};
    if (!p.headers || !out->paths)
        return wk_error_no_memory();
    for (size_t i = 0; i < OPTION_COUNT; i++) {
        if (options[i].flag.initial)
            WK_TRY(wk_flag_parse(&options[i].flag, options[i].flag.initial, &p.values[i]));
    }
    WK_TRY(read_words(&p, argv + 1, out));
    out->help = p.values[HELP].number;
    return out->help ? NULL : settle(&p, out);
}

void wk_image_options_describe(FILE *out)
{
    fputs("Usage: image_client -m MODEL [OPTION...] FILE|FOLDER...\n"
          "Classifies JPEG and PNG images with a model on a whelk or Triton server.\n\n",
          out);
    for (size_t i = 0; i < OPTION_COUNT; i++) {
        if (options[i].letter)
            fprintf(out, "  -%c", options[i].letter);
        wk_flag_describe(out, &options[i].flag, NULL);
    }
}
