/* status_print.c: a server's status as a heading, a table, and the errors in full below it. */
#include "cli/status.h"
#include "cli/terminal.h"

#define COLUMN_GAP 2
#define MAX_PADDED_WIDTH ((size_t)60) /* a longer cell pushes only its own row aside */
#define ERROR_INDENT 4

static wk_str text_of(const json_t *object, const char *key)
{
    const json_t *value = json_object_get(object, key);
    return json_is_string(value) ? (wk_str){json_string_value(value), json_string_length(value)}
                                 : WK_STR("");
}

static void add_member(const json_t *model, const char *key, wk_buf *cell)
{
    wk_buf_add_str(cell, text_of(model, key));
}

static bool is_unloaded(const json_t *model)
{
    return wk_str_eq(text_of(model, "reason"), WK_STR("unloaded"));
}

/* The index gives no state for a model that nobody has asked for. */
static void add_state(const json_t *model, const char *key, wk_buf *cell)
{
    wk_str state = text_of(model, is_unloaded(model) ? "reason" : key);
    if (text_of(model, "unready").len)
        state = WK_STR("NOT READY");
    wk_buf_add_str(cell, state.len ? state : WK_STR("not loaded"));
}

static void add_instances(const json_t *model, const char *key, wk_buf *cell)
{
    const json_t *groups = json_object_get(model, key);
    for (size_t i = 0; i < json_array_size(groups); i++) {
        const json_t *group = json_array_get(groups, i);
        wk_buf_addf(cell, "%s%lld on ", i ? ", " : "",
                    (long long)json_integer_value(json_object_get(group, "count")));
        wk_buf_add_str(cell, text_of(group, "device"));
    }
    if (json_is_true(json_object_get(model, "asked_for_gpu")))
        wk_buf_add_text(cell, " (asked for a GPU)");
}

static void add_seconds(const json_t *model, const char *key, wk_buf *cell)
{
    const json_t *seconds = json_object_get(model, key);
    if (json_is_number(seconds))
        wk_buf_addf(cell, "%.2f s", json_number_value(seconds));
}

static void add_size(const json_t *model, const char *key, wk_buf *cell)
{
    double mib = json_number_value(json_object_get(model, key)) / (1 << 20);
    if (mib >= 1024)
        wk_buf_addf(cell, "%.1f GiB", mib / 1024);
    else if (mib > 0)
        wk_buf_addf(cell, "%.1f MiB", mib);
}

static const struct {
    const char *title;
    const char *key;
    void (*add)(const json_t *model, const char *key, wk_buf *cell);
} columns[] = {
    {"MODEL", "name", add_member},
    {"NAMESPACE", "namespace", add_member},
    {"VERSION", "version", add_member},
    {"STATE", "state", add_state},
    {"BACKEND", "backend", add_member},
    {"ENGINE", "engine", add_member},
    {"INSTANCES", "instances", add_instances},
    {"LOADED IN", "load_seconds", add_seconds},
    {"MEMORY", "memory_bytes", add_size},
};

#define COLUMN_COUNT WK_COUNT_OF(columns)

/* With model NULL, the title. Borrowed until cell is next used. */
static wk_str cell_of(const json_t *model, size_t column, wk_buf *cell)
{
    if (!model)
        return wk_str_of(columns[column].title);
    cell->len = 0;
    columns[column].add(model, columns[column].key, cell);
    return wk_buf_str(cell);
}

/* A column of width 0 is left out. No line ends in spaces. */
static void print_row(const json_t *model, const size_t *widths, wk_buf *cell)
{
    size_t owed = 0;
    for (size_t column = 0; column < COLUMN_COUNT; column++) {
        if (!widths[column])
            continue;
        wk_str text = cell_of(model, column, cell);
        if (text.len) {
            printf("%*s", (int)owed, "");
            wk_terminal_print(stdout, text);
            owed = 0;
        }
        size_t width = wk_terminal_width(text);
        owed += widths[column] - WK_MIN(width, widths[column]) + COLUMN_GAP;
    }
    putchar('\n');
}

static void print_table(const json_t *models, wk_buf *cell)
{
    size_t widths[COLUMN_COUNT] = {0};
    for (size_t column = 0; column < COLUMN_COUNT; column++) {
        for (size_t i = 0; i < json_array_size(models); i++) {
            size_t width = wk_terminal_width(cell_of(json_array_get(models, i), column, cell));
            widths[column] = WK_MAX(widths[column], WK_MIN(width, MAX_PADDED_WIDTH));
        }
        if (widths[column])
            widths[column] = WK_MAX(widths[column], strlen(columns[column].title));
    }
    print_row(NULL, widths, cell);
    for (size_t i = 0; i < json_array_size(models); i++)
        print_row(json_array_get(models, i), widths, cell);
}

static void print_phrase(const char *before, wk_str text, const char *after)
{
    if (!text.len)
        return;
    fputs(before, stdout);
    wk_terminal_print(stdout, text);
    fputs(after, stdout);
}

static void print_heading(const json_t *status)
{
    const json_t *ready = json_object_get(status, "ready");
    print_phrase("whelk ", text_of(status, "whelk_version"), " ");
    print_phrase("", text_of(status, "server"), " ");
    print_phrase("", text_of(status, "server_version"), " ");
    if (!text_of(status, "whelk_version").len && !text_of(status, "server").len)
        fputs("The server ", stdout);
    fputs(!ready ? "answers" : json_is_true(ready) ? "is ready" : "is not ready", stdout);
    print_phrase(" (model control: ", text_of(status, "control_mode"), ")");
    fputs("\n\n", stdout);
}

static void print_cause(const json_t *model, const char *trouble, wk_str text)
{
    print_phrase("\n'", text_of(model, "name"), "'");
    print_phrase(" in '", text_of(model, "namespace"), "'");
    print_phrase(" version ", text_of(model, "version"), "");
    printf("%s:\n%*s", trouble, ERROR_INDENT, "");
    wk_terminal_print_lines(stdout, text, ERROR_INDENT);
}

static void print_trouble(const json_t *model)
{
    wk_str error = text_of(model, "load_error");
    wk_str reason = text_of(model, "reason");
    bool serves = wk_str_eq(text_of(model, "state"), WK_STR("READY"));
    if (text_of(model, "unready").len)
        print_cause(model, " is loaded, but not ready", text_of(model, "unready"));
    if (error.len)
        print_cause(model, serves ? " still serves, but its latest load failed" : " failed to load",
                    error);
    else if (reason.len && !is_unloaded(model))
        print_cause(model, serves ? "" : " is not ready", reason);
}

wk_error *wk_status_print(const json_t *status)
{
    const json_t *models = json_object_get(status, "models");
    wk_buf cell = {0};
    print_heading(status);
    if (json_array_size(models))
        print_table(models, &cell);
    else
        puts("It has no models.");
    for (size_t i = 0; i < json_array_size(models); i++)
        print_trouble(json_array_get(models, i));
    wk_error *err = cell.failed ? wk_error_no_memory() : NULL;
    wk_buf_fini(&cell);
    return err;
}
