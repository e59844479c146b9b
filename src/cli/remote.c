/* remote.c: see remote.h. */
#include "cli/remote.h"

wk_error *wk_remote_read_headers(const wk_command_line *line, size_t row, wk_arena *arena,
                                 wk_client_config *config)
{
    wk_header *headers = wk_arena_array(arena, line->use_count, sizeof *headers);
    if (!headers)
        return wk_error_no_memory();
    config->headers = headers;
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
