/* convert.c: turns configs from one form into the other, for tests that compare the result with
 * Google's protobuf. Usage: config_convert FILE... Prints a line for each file: a JSON list of the
 * config as JSON and as text, or else its error as a JSON string. FILE.json is read as JSON. */
#include "base/file.h"
#include "config/config.h"

#include <stdio.h>

static wk_error *load(const char *path, wk_config **out)
{
    wk_buf bytes = {0};
    wk_error *err = wk_file_read(path, SIZE_MAX / 2, &bytes);
    if (!err && wk_str_ends(wk_str_of(path), WK_STR(".json")))
        err = wk_config_parse_json(wk_buf_str(&bytes), out);
    else if (!err)
        err = wk_config_parse_text(path, wk_buf_str(&bytes), out);
    wk_buf_fini(&bytes);
    return err;
}

static void add_both_forms(const wk_config *config, wk_buf *out)
{
    wk_buf text = {0};
    wk_config_write_text(config, &text);
    wk_buf_add_char(out, '[');
    wk_config_write_json(config, out);
    wk_buf_add_char(out, ',');
    wk_buf_add_json_string(out, wk_buf_str(&text));
    wk_buf_add_char(out, ']');
    wk_buf_fini(&text);
}

int main(int argc, char **argv)
{
    for (int i = 1; i < argc; i++) {
        wk_buf line = {0};
        wk_config *config = NULL;
        wk_error *err = load(argv[i], &config);
        if (err)
            wk_buf_add_json_string(&line, wk_str_of(err->message));
        else
            add_both_forms(config, &line);
        puts(wk_buf_text(&line));
        wk_error_free(err);
        wk_config_free(config);
        wk_buf_fini(&line);
    }
    return 0;
}
