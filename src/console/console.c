/* console.c: see console.h. */
#include "console/console.h"

#include "console/files.h"

/* Nothing comes from another origin, nothing inline runs, and no string can become markup. */
#define POLICY                                                                                     \
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "                    \
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "            \
    "require-trusted-types-for 'script'; trusted-types 'none'"

static const char *type_of(wk_str name)
{
    static const struct {
        const char *ending;
        const char *type;
    } types[] = {{".html", "text/html; charset=utf-8"},
                 {".css", "text/css; charset=utf-8"},
                 {".js", "text/javascript; charset=utf-8"},
                 {".svg", "image/svg+xml"}};
    for (size_t i = 0; i < WK_COUNT_OF(types); i++)
        if (wk_str_ends(name, wk_str_of(types[i].ending)))
            return types[i].type;
    return "application/octet-stream";
}

static void send_file(wk_exchange *exchange, const wk_console_file *file)
{
    const wk_header headers[] = {
        {WK_STR("Content-Type"), wk_str_of(type_of(wk_str_of(file->name)))},
        {WK_STR("Content-Security-Policy"), WK_STR(POLICY)},
        {WK_STR("X-Content-Type-Options"), WK_STR("nosniff")},
        {WK_STR("Referrer-Policy"), WK_STR("no-referrer")},
        {WK_STR("Cache-Control"), WK_STR("no-cache")},
    };
    wk_exchange_reply(exchange, &(wk_reply){.status = 200,
                                            .headers = headers,
                                            .header_count = WK_COUNT_OF(headers),
                                            .pieces = &file->content,
                                            .piece_count = 1});
}

void wk_console_reply(wk_exchange *exchange)
{
    wk_str folder = WK_STR("/ui/");
    if (!wk_str_starts(exchange->path, folder)) {
        /* Relative, as the page's own links are, so that a proxy may put a prefix before them. */
        wk_header location = {WK_STR("Location"), WK_STR("ui/")};
        wk_exchange_reply(exchange,
                          &(wk_reply){.status = 302, .headers = &location, .header_count = 1});
        return;
    }
    wk_str name = {exchange->path.ptr + folder.len, exchange->path.len - folder.len};
    for (const wk_console_file *file = wk_console_files; file->name; file++) {
        if (wk_str_eq(name.len ? name : WK_STR("index.html"), wk_str_of(file->name))) {
            send_file(exchange, file);
            return;
        }
    }
    wk_exchange_reply_error(exchange, 404, WK_STR("The console has no such file"));
}
