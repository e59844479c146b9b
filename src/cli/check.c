/* check.c: the command line of `whelk check`. What is not its own goes to the parser of `whelk
 * serve`, so that either word can stand before the same arguments. */
#include "cli/check.h"

#include "cli/process.h"
#include "cli/settings_table.h"
#include "cli/terminal.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

enum {
    SKIP_LOAD,
    PRINT_CONFIG,
    FAIL_ON_WARNING,
    JSON,
    HELP,
    OPTION_COUNT,
};

static const wk_flag options[OPTION_COUNT] = {
    [SKIP_LOAD] = {"skip-load", WK_FLAG_SWITCH,
                   .help = "Run no code of a backend or an agent, and so do not compare a config "
                           "with its model's file."},
    [PRINT_CONFIG] = {"print-config", WK_FLAG_TEXT, "MODEL",
                      .help = "Check only this model, and print the config that it would be served "
                              "with. Findings go to standard error."},
    [FAIL_ON_WARNING] = {"fail-on-warning", WK_FLAG_SWITCH,
                         .help = "Exit with 1 on a warning too."},
    [JSON] = {"json", WK_FLAG_SWITCH, .help = "Print the findings as JSON."},
    [HELP] = {"help", WK_FLAG_SWITCH, .help = "Print this."},
};

static const wk_flag_table table = {options, sizeof options[0], OPTION_COUNT};

/* For the help. */
static const char *const telling_flags[] = {
    "model-repository",
    "backend-directory",
    "backend-config",
    "repoagent-directory",
    "disable-auto-complete-config",
    "model-config-name",
    "model-namespacing",
    "require-gpu",
};

typedef struct {
    wk_flag_value values[OPTION_COUNT];
    char **rest; /* for serve's parser */
    wk_settings settings;
    wk_check_printer printer;
    wk_buf config;       /* for --print-config */
    size_t config_count; /* models of that name */
} run;

/* ---- Arguments ---- */

/* Takes both errors, and returns the one that knows what was meant. */
static wk_error *likelier(wk_error *ours, wk_error *serves)
{
    bool is_ours =
        strstr(serves->message, "unrecognized") && !strstr(ours->message, "--help lists");
    wk_error_free(is_ours ? serves : ours);
    return is_ours ? ours : serves;
}

/* Moves *arguments past one flag. One of serve's is copied to *rest. */
static wk_error *read_flag(run *r, char ***arguments, char ***rest)
{
    const wk_flag *flag;
    wk_flag_value value;
    char **after = *arguments;
    wk_error *serves = wk_flag_next(&wk_settings_table, &after, &flag, &value);
    if (!serves) {
        if (strcmp(flag->name, "log-file") == 0)
            *arguments = after; /* parsing it would make the file */
        while (*arguments < after)
            *(*rest)++ = *(*arguments)++;
        return NULL;
    }
    wk_error *ours = wk_flag_next(&table, arguments, &flag, &value);
    if (ours)
        return likelier(ours, serves);
    wk_error_free(serves);
    r->values[flag - options] = value;
    return NULL;
}

static wk_error *read_arguments(run *r, int argc, char **arguments)
{
    char **rest = r->rest = (char **)calloc((size_t)argc, sizeof *r->rest);
    if (!rest)
        return wk_error_no_memory();
    for (bool flags_ended = false; *arguments;) {
        flags_ended = flags_ended || strcmp(*arguments, "--") == 0;
        if (flags_ended || strncmp(*arguments, "--", 2) != 0)
            *rest++ = *arguments++;
        else
            WK_TRY(read_flag(r, &arguments, &rest));
    }
    if (r->values[HELP].number)
        return NULL;
    if (r->values[PRINT_CONFIG].text && strcmp(r->values[PRINT_CONFIG].text, "*") == 0)
        return wk_errorf(WK_INVALID_ARG, "--print-config: name one model, not '*'");
    if (rest == r->rest)
        return wk_errorf(WK_INVALID_ARG, "name a repository or a model file: whelk check DIR");
    return wk_settings_parse(&r->settings, r->rest, false);
}

static void print_help(void)
{
    fputs("Usage: whelk check DIR|MODEL.onnx ... [OPTION...]\n"
          "Lists every problem that whelk serve would have with these models, and what it\n"
          "would ignore. It opens no port. Exits with 1 if there is an error.\n\n"
          "Examples:\n"
          "  whelk check models\n"
          "  whelk check models --print-config=resnet\n\n"
          "Options:\n",
          stdout);
    wk_flag_describe_all(stdout, &table);
    puts("\nIt takes every option of whelk serve; those for ports, traces and the log have\nno "
         "effect. These most often change the verdict:");
    for (size_t i = 0; i < WK_COUNT_OF(telling_flags); i++)
        wk_settings_describe_one(stdout, telling_flags[i], false);
}

/* ---- Checking ---- */

static void on_model(const WHELK_CheckedModel *model, void *argument)
{
    run *r = argument;
    const char *wanted = r->values[PRINT_CONFIG].text;
    wk_check_printer_add(&r->printer, model);
    if (wanted && model->name && strcmp(model->name, wanted) == 0 && r->config_count++ == 0)
        wk_buf_add_text(&r->config, model->config ? model->config : "");
}

static wk_error *add_warnings_of_flags(run *r)
{
    for (wk_str rest = wk_buf_str(&r->settings.warnings); rest.len;) {
        wk_str line = wk_str_cut(&rest, '\n');
        char *message = strndup(line.ptr, line.len);
        if (!message)
            return wk_error_no_memory();
        WHELK_Finding finding = {.message = message, .path = "", .excerpt = ""};
        wk_check_printer_add(&r->printer,
                             &(WHELK_CheckedModel){.findings = &finding, .finding_count = 1});
        free(message);
    }
    return NULL;
}

static wk_error *print_config(run *r, FILE *out)
{
    if (r->config.failed)
        return wk_error_no_memory();
    if (r->config_count > 1)
        return wk_errorf(WK_INVALID_ARG,
                         "--print-config: %zu repositories have a model '%s'; give only one",
                         r->config_count, r->values[PRINT_CONFIG].text);
    fputs(wk_buf_text(&r->config), out);
    return NULL;
}

/* out is where standard output went before. */
static wk_error *check(run *r, FILE *out)
{
    TRITONSERVER_ServerOptions *server_options = r->settings.options;
    const char *wanted = r->values[PRINT_CONFIG].text;
    bool loads = !r->values[SKIP_LOAD].number;
    r->printer =
        (wk_check_printer){.out = wanted ? stderr : out, .as_json = r->values[JSON].number};
    if (wanted)
        WK_TRY(wk_api(TRITONSERVER_ServerOptionsSetStartupModel(server_options, wanted)));
    WK_TRY(wk_api(TRITONSERVER_ServerOptionsSetLogWarn(server_options, true)));
    WK_TRY(wk_api(TRITONSERVER_ServerOptionsSetLogError(server_options, true)));
    WK_TRY(add_warnings_of_flags(r));
    wk_process_allow_files();
    WK_TRY(wk_api(WHELK_CheckModels(server_options, loads, on_model, r)));
    bool has_news = r->printer.error_count || r->printer.warning_count || r->printer.as_json;
    if ((!wanted || has_news) && !wk_check_printer_finish(&r->printer, loads))
        return wk_error_no_memory();
    return wanted ? print_config(r, out) : NULL;
}

/* What a backend prints must not end up in the JSON or the config, so it goes to standard error. */
static wk_error *check_apart_from_backends(run *r)
{
    int saved = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0);
    FILE *out = saved < 0 ? NULL : fdopen(saved, "w");
    if (!out)
        return wk_errorf(WK_UNAVAILABLE, "cannot write the results: %s", strerror(errno));
    dup2(STDERR_FILENO, STDOUT_FILENO);
    wk_error *err = check(r, out);
    bool failed = ferror(out);
    if ((fclose(out) != 0 || failed) && !err)
        err = wk_errorf(WK_UNAVAILABLE, "cannot write the results: %s", strerror(errno));
    return err;
}

int wk_check_main(int argc, char **argv)
{
    run r = {0};
    wk_error *err = read_arguments(&r, argc, argv + 1);
    if (!err && (r.values[HELP].number || r.settings.help))
        print_help();
    else if (!err && r.settings.version)
        printf("whelk %s\n", WHELK_Version());
    else if (!err)
        err = check_apart_from_backends(&r);
    bool has_failed =
        r.printer.error_count || (r.printer.warning_count && r.values[FAIL_ON_WARNING].number);
    wk_check_printer_fini(&r.printer);
    wk_buf_fini(&r.config);
    wk_settings_fini(&r.settings);
    free((void *)r.rest);
    return wk_terminal_finish(err, has_failed ? EXIT_FAILURE : EXIT_SUCCESS);
}
