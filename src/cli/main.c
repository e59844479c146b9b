/* main.c: picks the command, by the name that the program was started under or else by its first
 * argument. */
#include "base/file.h"
#include "base/suggest.h"
#include "cli/check.h"
#include "cli/image_client.h"
#include "cli/infer.h"
#include "cli/perf.h"
#include "cli/serve.h"
#include "cli/status.h"
#include "cli/tune.h"
#include "whelk/whelk.h"

#include <signal.h>
#include <stdio.h>

typedef struct {
    const char *name;
    const char *summary;
    int (*run)(int argc, char **argv); /* argv[0] is the command's name */
    bool is_program;                   /* a link of this name in bin/ runs it too */
} command;

static const command commands[] = {
    {.name = "serve", .summary = "Serve model files and repositories", .run = wk_serve_main},
    {.name = "check",
     .summary = "Find the problems of repositories, without serving",
     .run = wk_check_main},
    {.name = "status", .summary = "Show the models of a running server", .run = wk_status_main},
    {.name = "infer", .summary = "Send a request to a model on a server", .run = wk_infer_main},
    {.name = "perf", .summary = "Measure a model's throughput and latency", .run = wk_perf_main},
    {.name = "tune", .summary = "Find a model's best config on this machine", .run = wk_tune_main},
    {.name = "tritonserver",
     .summary = "As serve, with Triton's defaults: on every address",
     .run = wk_tritonserver_main,
     .is_program = true},
    {.name = "trtserver",
     .summary = "As serve, with the flags and defaults of Triton 1.12",
     .run = wk_trtserver_main,
     .is_program = true},
    {.name = "image_client",
     .summary = "Classify image files with a model on a server",
     .run = wk_image_client_main,
     .is_program = true},
    {.name = "ensemble_image_client",
     .summary = "The same with a model that decodes the files itself",
     .run = wk_ensemble_image_client_main,
     .is_program = true},
    {.name = "perf_client",
     .summary = "As perf, with the lines and columns of Triton 1.12's",
     .run = wk_perf_client_main,
     .is_program = true},
};

static const command *find(const char *name)
{
    for (size_t i = 0; i < WK_COUNT_OF(commands); i++)
        if (strcmp(commands[i].name, name) == 0)
            return &commands[i];
    return NULL;
}

static void print_usage(FILE *out)
{
    fputs("Usage: whelk COMMAND [ARGUMENT...]\n"
          "An inference server for the models and clients of NVIDIA Triton.\n\n",
          out);
    for (size_t i = 0; i < WK_COUNT_OF(commands); i++)
        fprintf(out, "  %-23s%s\n", commands[i].name, commands[i].summary);
    fputs("\nExamples:\n"
          "  whelk serve model.onnx\n"
          "  whelk status\n\n"
          "whelk COMMAND --help describes a command, and whelk --version gives the version.\n",
          out);
}

static void report_unknown(const char *word)
{
    wk_suggestion suggestion = {.wrong = wk_str_of(word)};
    for (size_t i = 0; i < WK_COUNT_OF(commands); i++)
        wk_suggestion_offer(&suggestion, commands[i].name);
    const char *likely = wk_suggestion_likely(&suggestion);
    fprintf(stderr, "error: '%s' is not a command; ", word);
    if (likely)
        fprintf(stderr, "did you mean '%s'?\n", likely);
    else if (word[0] == '-' || wk_path_exists(word))
        fprintf(stderr, "did you mean 'whelk serve %s'?\n", word);
    else
        fputs("whelk --help lists the commands\n", stderr);
}

int main(int argc, char **argv)
{
    /* A reader that goes away, of a socket or of the log, must not end the process. */
    signal(SIGPIPE, SIG_IGN);
    WHELK_AllowSignalHandlers();

    const command *named = argc ? find(wk_path_name(argv[0])) : NULL;
    if (named && named->is_program)
        return named->run(argc, argv);
    if (argc < 2) {
        print_usage(stderr);
        return EXIT_FAILURE;
    }

    const char *word = argv[1];
    named = find(word);
    if (named)
        return named->run(argc - 1, argv + 1);
    if (strcmp(word, "--version") == 0) {
        printf("whelk %s\n", WHELK_Version());
    } else if (strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0) {
        print_usage(stdout);
    } else {
        report_unknown(word);
        return EXIT_FAILURE;
    }
    return EXIT_SUCCESS;
}
