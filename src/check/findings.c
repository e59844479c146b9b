/* findings.c: see findings.h. A problem may arrive twice, from the load and from the inspection
 * that follows it, and then not always in the same words. */
#include "check/findings.h"

#include "base/file.h"
#include "config/pointer.h"
#include "telemetry/log.h"

#include <pthread.h>

/* As the log belongs to the process, so does this. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* also for the findings being added to */
static wk_findings *listener;                            /* lock */
static bool hears_errors;                                /* lock */

/* ---- Places ---- */

/* The first path in the model's folder; for no model, the first in quotes. */
static wk_str mentioned_path(const wk_findings *findings, wk_str text)
{
    wk_str folder = wk_str_of(findings->path);
    for (size_t at = 1; at < text.len; at++) {
        bool is_quoted = text.ptr[at - 1] == '\'';
        wk_str path = {text.ptr + at, text.len - at};
        if (!wk_str_starts(path, folder) || !(is_quoted || (folder.len && text.ptr[at - 1] == ' ')))
            continue;
        size_t end = folder.len;
        while (end < path.len && !strchr(is_quoted ? "'" : " :;,", path.ptr[end]))
            end++;
        if (folder.len ? end > folder.len && path.ptr[folder.len] == '/'
                       : memchr(path.ptr, '/', end) != NULL)
            return (wk_str){path.ptr, end};
        at += is_quoted ? end + 1 : 0;
    }
    return WK_STR("");
}

static bool is_same_place(const WHELK_Finding *known, const wk_pointed *at)
{
    return known->line == at->line && known->column == at->column &&
           wk_str_eq(wk_str_of(known->path), at->file);
}

/* `is_guess` says that the place was inferred from the words. */
static bool is_known(const wk_findings *findings, bool is_error, const wk_pointed *at,
                     bool is_guess)
{
    for (const WHELK_Finding *known = findings->items; known < findings->items + findings->count;
         known++) {
        if (known->is_error != is_error)
            continue;
        bool same_words = wk_str_eq(wk_str_of(known->message), at->cause);
        if (is_same_place(known, at) ? same_words || (is_guess && is_error)
                                     : same_words && (is_guess || !at->line))
            return true;
    }
    return false;
}

static void keep(wk_findings *findings, bool is_error, wk_pointed at, bool is_guess)
{
    if (!at.file.len) {
        at.file = mentioned_path(findings, at.cause);
        is_guess = at.file.len > 0;
    }
    if (!at.file.len)
        at.file = wk_str_of(findings->path);
    if (findings->count && is_known(findings, is_error, &at, is_guess))
        return;
    wk_arena *arena = &findings->arena;
    WHELK_Finding finding = {.is_error = is_error,
                             .message = wk_arena_text(arena, at.cause),
                             .path = wk_arena_text(arena, at.file),
                             .line = at.line,
                             .column = at.column,
                             .excerpt = wk_arena_text(arena, at.line ? at.excerpt : WK_STR(""))};
    WHELK_Finding *items = wk_arena_make_room(arena, findings->items, sizeof finding,
                                              findings->count, &findings->capacity);
    if (!items || !finding.message || !finding.path || !finding.excerpt) {
        findings->is_incomplete = true;
        return;
    }
    findings->items = items;
    items[findings->count++] = finding;
}

/* Its file is empty if the line names nothing in the config. Free *holder afterwards. */
static wk_pointed point(const wk_findings *findings, wk_str line, wk_error **holder)
{
    *holder = findings->config ? wk_config_point_at_mention(findings->config, line) : NULL;
    wk_pointed at = wk_pointer_split(wk_str_of(*holder ? (*holder)->message : ""));
    return at.file.len ? at : (wk_pointed){0};
}

static bool starts_another(const wk_findings *findings, wk_str rest)
{
    wk_error *holder;
    bool points = point(findings, wk_str_cut(&rest, '\n'), &holder).file.len > 0;
    wk_error_free(holder);
    return points && !findings->is_incomplete;
}

/* A backend gives each mismatch a line. Other lines carry on the one before. */
static void add_lines(wk_findings *findings, bool is_error, wk_str rest)
{
    while (rest.len) {
        wk_str whole = wk_str_cut(&rest, '\n');
        wk_error *holder;
        wk_pointed at = point(findings, whole, &holder);
        while (rest.len && !at.file.len && !starts_another(findings, rest)) {
            wk_str more = wk_str_cut(&rest, '\n');
            whole.len = (size_t)(more.ptr + more.len - whole.ptr);
        }
        at.cause = wk_str_trim(whole);
        if (at.cause.len)
            keep(findings, is_error, at, at.file.len > 0);
        wk_error_free(holder);
    }
}

static void add(wk_findings *findings, bool is_error, const char *message)
{
    wk_pointed at = wk_pointer_split(wk_str_of(message));
    if (at.file.len)
        keep(findings, is_error, at, false);
    else
        add_lines(findings, is_error, at.cause);
}

/* ---- Sources ---- */

static void take(wk_findings *findings, bool is_error, wk_error *err)
{
    if (!err)
        return;
    err = wk_download_reword(findings->download, err);
    pthread_mutex_lock(&lock);
    findings->is_incomplete |= err == wk_error_no_memory();
    add(findings, is_error, *err->message ? err->message : wk_code_name(err->code));
    pthread_mutex_unlock(&lock);
    wk_error_free(err);
}

void wk_findings_add_error(wk_findings *findings, wk_error *err)
{
    take(findings, true, err);
}

void wk_findings_add_warning(wk_findings *findings, wk_error *err)
{
    take(findings, false, err);
}

static void on_problem(wk_collector *collector, wk_error *err)
{
    take(WK_CONTAINER_OF(collector, wk_findings, collector), true, err);
}

void wk_findings_collect(wk_findings *findings)
{
    if (findings)
        findings->collector.take = on_problem;
    wk_problems_collect(findings ? &findings->collector : NULL);
}

static void on_log(TRITONSERVER_LogLevel level, const char *file, int line, uint64_t time_us,
                   const char *message, void *user)
{
    (void)file, (void)line, (void)time_us, (void)user;
    pthread_mutex_lock(&lock);
    if (listener &&
        (level == TRITONSERVER_LOG_WARN || (level == TRITONSERVER_LOG_ERROR && hears_errors)))
        add(listener, false, message);
    pthread_mutex_unlock(&lock);
}

void wk_findings_hear_log(wk_findings *findings, bool errors_too)
{
    pthread_mutex_lock(&lock);
    listener = findings;
    hears_errors = errors_too;
    pthread_mutex_unlock(&lock);
    wk_log_set_callback(on_log, NULL);
}

void wk_findings_leave_log(void)
{
    wk_findings_hear_log(NULL, false);
    wk_log_set_callback(NULL, NULL);
}

/* ---- The list ---- */

bool wk_findings_have_error(const wk_findings *findings)
{
    for (uint32_t i = 0; i < findings->count; i++)
        if (findings->items[i].is_error)
            return true;
    return false;
}

void wk_findings_drop_errors(wk_findings *findings)
{
    uint32_t kept = 0;
    for (uint32_t i = 0; i < findings->count; i++)
        if (!findings->items[i].is_error)
            findings->items[kept++] = findings->items[i];
    findings->count = kept;
}

static int by_place(const void *a, const void *b)
{
    const WHELK_Finding *left = a;
    const WHELK_Finding *right = b;
    int order = strcmp(left->path, right->path);
    if (!order && left->line != right->line)
        order = left->line < right->line ? -1 : 1;
    if (!order && left->column != right->column)
        order = left->column < right->column ? -1 : 1;
    return order ? order : strcmp(left->message, right->message);
}

void wk_findings_sort(wk_findings *findings)
{
    if (findings->count)
        qsort(findings->items, findings->count, sizeof *findings->items, by_place);
}

void wk_findings_fini(wk_findings *findings)
{
    wk_arena_fini(&findings->arena);
}
