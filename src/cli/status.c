/* status.c: asks whelk for its status, and any other server for what comes nearest to it. */
#include "cli/status.h"

#include "base/clock.h"
#include "cli/remote.h"
#include "cli/terminal.h"

#define EXIT_NOT_READY 2

enum {
    URL,
    ACCESS,
    ACCESS_END = ACCESS + WK_ACCESS_FLAG_COUNT - 1,
    TIMEOUT,
    JSON,
    HELP,
    OPTION_COUNT,
};

static const wk_flag options[OPTION_COUNT] = {
    [URL] = {"url", WK_FLAG_TEXT, "HOST:PORT", "localhost:8000", .help = "The server's HTTP port.",
             .letter = 'u'},
    [ACCESS] = WK_ACCESS_FLAGS,
    [TIMEOUT] = WK_TIMEOUT_FLAG("10"),
    [JSON] = {"json", WK_FLAG_SWITCH, .help = "Print JSON in place of the table."},
    [HELP] = {"help", WK_FLAG_SWITCH, .help = "Print this.", .letter = 'h'},
};

static const wk_flag_table table = {options, sizeof options[0], OPTION_COUNT};

/* *status is as for wk_client_fetch. *out is NULL if the reply is not JSON. */
static wk_error *fetch(wk_client *client, const char *path, const char *body, int *status,
                       json_t **out)
{
    wk_buf reply = {0};
    wk_error *err = wk_client_fetch(client, path, body, status, &reply);
    *out = err ? NULL : json_loadb(wk_buf_str(&reply).ptr, reply.len, JSON_ALLOW_NUL, NULL);
    wk_buf_fini(&reply);
    if (*status == 401)
        err = wk_error_append(err, "; give a key with --api-key-file or WHELK_API_KEY");
    else if (err && *status == 403 && !strstr(err->message, "API key"))
        err = wk_error_append(err, "; give the header that it asks for with -H NAME:VALUE");
    return *status ? wk_error_wrap(err, "%s", path) : err;
}

static wk_error *no_inference_server(void)
{
    return wk_errorf(WK_INTERNAL,
                     "the reply is not a list of models: give the HTTP port of a whelk "
                     "or Triton server (8000 by default), not its metrics port");
}

/* Its name and readiness are extras, which may be restricted apart from the index. */
static void describe_other(wk_client *client, json_t *out)
{
    int status;
    json_t *reply;
    wk_error_free(fetch(client, "/v2", NULL, &status, &reply));
    json_object_set(out, "server", json_object_get(reply, "name"));
    json_object_set(out, "server_version", json_object_get(reply, "version"));
    json_decref(reply);

    wk_error *err = fetch(client, "/v2/health/ready", NULL, &status, &reply);
    json_decref(reply);
    if (status == 200 || status == 400 || status == 503)
        json_object_set_new(out, "ready", json_boolean(status == 200));
    else if (err)
        wk_terminal_note("cannot tell whether the server is ready: %s", err->message);
    wk_error_free(err);
}

static wk_error *ask_other(wk_client *client, json_t **out)
{
    int status;
    json_t *index;
    WK_TRY(wk_error_wrap(fetch(client, "/v2/repository/index", "{}", &status, &index),
                         "the server has no status as whelk's, and no index"));
    wk_error *err = json_is_array(index) ? NULL : no_inference_server();
    if (!err && !(*out = json_pack("{ss}", "source", "index")))
        err = wk_error_no_memory();
    if (!err) {
        wk_terminal_note("the server has no /whelk/v1/status, so this is its repository index, "
                         "without engines and devices");
        describe_other(client, *out);
        err = json_object_set(*out, "models", index) ? wk_error_no_memory() : NULL;
    }
    json_decref(index);
    return err;
}

static wk_error *ask(wk_client *client, json_t **out)
{
    int status;
    wk_error *err = fetch(client, "/whelk/v1/status", NULL, &status, out);
    if (status == 400 || status == 404 || status == 405 || status == 501) {
        wk_error_free(err);
        return ask_other(client, out);
    }
    WK_TRY(err);
    return json_is_array(json_object_get(*out, "models")) ? NULL : no_inference_server();
}

static wk_error *print_json(const json_t *status)
{
    char *text = json_dumps(status, JSON_INDENT(2) | JSON_REAL_PRECISION(15));
    if (!text)
        return wk_error_no_memory();
    wk_terminal_print_json(stdout, wk_str_of(text));
    free(text);
    return NULL;
}

static wk_error *run(const wk_command_line *line, wk_arena *arena, bool *is_ready)
{
    bool has_url = line->values[URL].text != options[URL].initial;
    if (line->word_count + has_url > 1)
        return wk_errorf(WK_INVALID_ARG, "unexpected argument '%s': give one server's address",
                         line->words[line->word_count - 1]);
    wk_client_config config = {.url = line->word_count ? line->words[0] : line->values[URL].text,
                               .timeout_ns = (uint64_t)line->values[TIMEOUT].number * WK_SECOND};
    WK_TRY(wk_remote_read_access(line, ACCESS, arena, &config));

    wk_remote remote = {0};
    json_t *status = NULL;
    wk_error *err = wk_remote_open(&remote, &config);
    if (!err)
        err = ask(remote.client, &status);
    wk_remote_close(&remote);
    if (!err)
        err = line->values[JSON].number ? print_json(status) : wk_status_print(status);
    *is_ready = json_is_true(json_object_get(status, "ready"));
    json_decref(status);
    return err;
}

static void print_help(void)
{
    fputs("Usage: whelk status [HOST:PORT] [OPTION...]\n"
          "Shows a running server's models, their load errors, engines and devices.\n"
          "Exits with 0 if the server is ready, 2 if it is not, and 1 on any failure.\n\n"
          "Examples:\n"
          "  whelk status\n"
          "  whelk status localhost:8000 --json\n\n"
          "Options:\n",
          stdout);
    wk_flag_describe_all(stdout, &table);
}

int wk_status_main(int argc, char **argv)
{
    (void)argc;
    wk_arena arena = {0};
    wk_command_line line;
    bool is_ready = true;
    wk_error *err = wk_flag_read_all(&table, argv + 1, &arena, &line);
    if (!err && line.values[HELP].number)
        print_help();
    else if (!err)
        err = run(&line, &arena, &is_ready);
    wk_arena_fini(&arena);
    return wk_terminal_finish(err, is_ready ? EXIT_SUCCESS : EXIT_NOT_READY);
}
