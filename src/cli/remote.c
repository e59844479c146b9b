/* remote.c: see remote.h. */
#include "cli/remote.h"

#include "base/file.h"

#define KEY_VARIABLE "WHELK_API_KEY"
#define MAX_KEY_FILE_SIZE ((size_t)16 << 10)

/* The rows of WK_ACCESS_FLAGS. */
enum {
    HEADER,
    API_KEY_FILE,
    TLS_CA,
    TLS_CERT,
    TLS_KEY,
    TLS_SERVER_NAME,
};

static wk_error *read_headers(const wk_command_line *line, size_t row, wk_header *headers,
                              wk_client_config *config)
{
    config->header_count = 0;
    for (const wk_flag_use *use = line->uses; use < line->uses + line->use_count; use++) {
        if (use->row != row)
            continue;
        if (!strchr(use->value.text, ':'))
            return wk_errorf(WK_INVALID_ARG, "--header: expected NAME:VALUE, got '%s'",
                             use->value.text);
        wk_str rest = wk_str_of(use->value.text);
        wk_str name = wk_str_cut(&rest, ':');
        headers[config->header_count++] = (wk_header){name, wk_str_trim(rest)};
    }
    return NULL;
}

static wk_error *make_authorization(wk_str key, const char *source, wk_arena *arena, wk_header *out)
{
    key = wk_str_trim(key);
    bool is_one_word = key.len > 0;
    for (size_t i = 0; i < key.len; i++)
        is_one_word &= key.ptr[i] > ' ' && key.ptr[i] <= '~';
    if (!is_one_word)
        return wk_errorf(WK_INVALID_ARG, "%s must hold one API key and nothing else", source);
    const char *value = wk_arena_textf(arena, "Bearer %.*s", (int)key.len, key.ptr);
    if (!value)
        return wk_error_no_memory();
    *out = (wk_header){WK_STR("authorization"), wk_str_of(value)};
    return NULL;
}

/* No flag takes the key itself, since other users can read a command line. */
static wk_error *add_key(const char *path, wk_arena *arena, wk_header *headers, size_t *count)
{
    for (size_t i = 0; i < *count; i++)
        if (wk_str_eq_nocase(headers[i].name, WK_STR("authorization")))
            return path ? wk_errorf(WK_INVALID_ARG, "give --api-key-file or an Authorization "
                                                    "header, not both")
                        : NULL;
    if (!path) {
        const char *key = getenv(KEY_VARIABLE);
        return key && *key
                   ? make_authorization(wk_str_of(key), KEY_VARIABLE, arena, &headers[(*count)++])
                   : NULL;
    }
    wk_buf text = {0};
    wk_error *err = wk_error_wrap(wk_file_read(path, MAX_KEY_FILE_SIZE, &text), "--api-key-file");
    if (!err)
        err = make_authorization(wk_buf_str(&text), "--api-key-file", arena, &headers[(*count)++]);
    wk_buf_fini(&text);
    return err;
}

wk_error *wk_remote_read_access(const wk_command_line *line, size_t row, wk_arena *arena,
                                wk_client_config *config)
{
    const wk_flag_value *values = line->values + row;
    config->tls = (wk_channel_tls){.files = {.cert = values[TLS_CERT].text,
                                             .key = values[TLS_KEY].text,
                                             .ca = values[TLS_CA].text},
                                   .server_name = values[TLS_SERVER_NAME].text};
    if (!values[TLS_CERT].text != !values[TLS_KEY].text)
        return wk_errorf(WK_INVALID_ARG, "--tls-cert and --tls-key need each other");
    if (config->tls.server_name &&
        (!*config->tls.server_name || strlen(config->tls.server_name) > 255))
        return wk_errorf(WK_INVALID_ARG, "--tls-server-name: expected 1 to 255 characters");
    wk_header *headers = wk_arena_array(arena, line->use_count + 1, sizeof *headers);
    if (!headers)
        return wk_error_no_memory();
    config->headers = headers;
    WK_TRY(read_headers(line, row + HEADER, headers, config));
    return add_key(values[API_KEY_FILE].text, arena, headers, &config->header_count);
}

wk_error *wk_remote_open(wk_remote *remote, const wk_client_config *config)
{
    WK_TRY(wk_loops_new(1, NULL, &remote->loops));
    return wk_client_new(wk_loops_at(remote->loops, 0), config, &remote->client);
}

void wk_remote_close(wk_remote *remote)
{
    wk_client_free(remote->client);
    wk_loops_free(remote->loops);
    *remote = (wk_remote){0};
}
