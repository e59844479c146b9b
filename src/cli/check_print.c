/* check_print.c: findings in the form of a compiler's, which editors can follow, or as JSON. */
#include "cli/check.h"
#include "cli/terminal.h"

#include <inttypes.h>

#define REPORT_VERSION 1
#define CONTINUATION_INDENT 4

static const char *severity(const WHELK_Finding *finding)
{
    return finding->is_error ? "error" : "warning";
}

static void print_finding(FILE *out, const WHELK_Finding *finding)
{
    wk_terminal_print(out, wk_str_of(finding->path));
    if (finding->line)
        fprintf(out, ":%" PRIu64 ":%" PRIu64, finding->line, finding->column);
    fprintf(out, "%s%s: ", *finding->path ? ": " : "", severity(finding));
    wk_terminal_print_lines(out, wk_str_of(finding->message), CONTINUATION_INDENT);
    if (*finding->excerpt)
        wk_terminal_print_lines(out, wk_str_of(finding->excerpt), 0);
}

/* NULL and "" are null. */
static void add_member(wk_buf *out, const char *before, const char *text)
{
    wk_buf_add_text(out, before);
    if (text && *text)
        wk_buf_add_json_string(out, wk_str_of(text));
    else
        wk_buf_add_text(out, "null");
}

static void add_finding(wk_buf *out, const char *model, const WHELK_Finding *finding)
{
    wk_buf_addf(out, "%s\n    {\"severity\": \"%s\"", out->len ? "," : "", severity(finding));
    add_member(out, ", \"model\": ", model);
    add_member(out, ", \"path\": ", finding->path);
    if (finding->line)
        wk_buf_addf(out, ", \"line\": %" PRIu64 ", \"column\": %" PRIu64, finding->line,
                    finding->column);
    add_member(out, ", \"message\": ", finding->message);
    wk_buf_add_char(out, '}');
}

void wk_check_printer_add(wk_check_printer *printer, const WHELK_CheckedModel *model)
{
    size_t errors = 0;
    for (size_t i = 0; i < model->finding_count; i++) {
        errors += model->findings[i].is_error;
        if (printer->as_json)
            add_finding(&printer->findings, model->name, &model->findings[i]);
        else
            print_finding(printer->out, &model->findings[i]);
    }
    fflush(printer->out); /* the next model's backend may take long, or end the process */
    printer->error_count += errors;
    printer->warning_count += model->finding_count - errors;
    if (!model->name)
        return;
    printer->failed_count += errors > 0;
    add_member(&printer->models,
               printer->model_count++ ? ",\n    {\"name\": " : "\n    {\"name\": ", model->name);
    add_member(&printer->models, ", \"path\": ", model->path);
    wk_buf_addf(&printer->models, ", \"ok\": %s}", errors ? "false" : "true");
}

static void print_count(FILE *out, size_t count, const char *noun)
{
    fprintf(out, "%zu %s%s", count, noun, count == 1 ? "" : "s");
}

static void print_summary(const wk_check_printer *printer, bool has_loaded)
{
    FILE *out = printer->out;
    fputs(printer->error_count || printer->warning_count ? "\nChecked " : "Checked ", out);
    print_count(out, printer->model_count, "model");
    fputs(has_loaded ? ": " : " without loading: ", out);
    print_count(out, printer->error_count, "error");
    if (printer->failed_count) {
        fputs(" in ", out);
        print_count(out, printer->failed_count, "model");
    }
    fputs(", ", out);
    print_count(out, printer->warning_count, "warning");
    fputs(".\n", out);
}

bool wk_check_printer_finish(wk_check_printer *printer, bool has_loaded)
{
    if (!printer->as_json) {
        print_summary(printer, has_loaded);
        return true;
    }
    wk_buf json = {0};
    wk_buf_addf(&json,
                "{\n  \"report_version\": %d,\n  \"loaded\": %s,\n  \"errors\": %zu,\n  "
                "\"warnings\": %zu,\n  \"models\": [%s\n  ],\n  \"findings\": [%s\n  ]\n}",
                REPORT_VERSION, has_loaded ? "true" : "false", printer->error_count,
                printer->warning_count, wk_buf_text(&printer->models),
                wk_buf_text(&printer->findings));
    bool is_whole = !json.failed && !printer->models.failed && !printer->findings.failed;
    if (is_whole)
        wk_terminal_print_json(printer->out, wk_buf_str(&json));
    wk_buf_fini(&json);
    return is_whole;
}

void wk_check_printer_fini(wk_check_printer *printer)
{
    wk_buf_fini(&printer->findings);
    wk_buf_fini(&printer->models);
}
