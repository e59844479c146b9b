/* edit.c: see edit.h. The parser knows where each block starts, and the lexer finds its fields. */
#include "tune/edit.h"

#include "config/text_lexer.h"

/* Offsets of a field: of its name, of its value, after that, and after any separator. */
typedef struct {
    wk_str name;
    size_t start;
    size_t value;
    size_t value_end;
    size_t end;
} entry;

wk_error *wk_edit_begin(wk_edit *edit, wk_arena *arena, const char *path, wk_str text)
{
    wk_message *model;
    *edit = (wk_edit){.arena = arena};
    WK_TRY(wk_source_decode(path, text, arena, &edit->source));
    WK_TRY(
        wk_message_from_text(&inference__model_config__descriptor, &edit->source, arena, &model));
    edit->model = (const Inference__ModelConfig *)model;
    return NULL;
}

/* Takes the text's bytes. */
static wk_error *finish(wk_edit *edit, wk_error *err, wk_buf *text)
{
    if (!err)
        err = text->failed ? wk_error_no_memory()
                           : wk_edit_begin(edit, edit->arena, edit->source.path, wk_buf_str(text));
    wk_buf_fini(text);
    return err;
}

static bool is_at(const wk_lexer *lexer, const char *symbols)
{
    return lexer->token.kind == WK_TOKEN_SYMBOL && strchr(symbols, *lexer->token.text.ptr);
}

static size_t end_of(const wk_token *token)
{
    return token->offset + token->text.len;
}

/* Leaves the lexer at the block's first field, or at its end. */
static wk_error *enter(const wk_edit *edit, const void *block, wk_lexer *lexer)
{
    *lexer = (wk_lexer){.source = &edit->source};
    if (block != edit->model) {
        lexer->token.offset = wk_message_place(block, NULL) - 1;
        do
            WK_TRY(wk_lexer_next(lexer));
        while (lexer->token.kind != WK_TOKEN_END && !is_at(lexer, "{<"));
    }
    return wk_lexer_next(lexer);
}

static wk_error *read_entry(wk_lexer *lexer, entry *out)
{
    *out = (entry){.name = lexer->token.text, .start = lexer->token.offset};
    WK_TRY(wk_lexer_next(lexer));
    if (is_at(lexer, ":"))
        WK_TRY(wk_lexer_next(lexer));
    out->value = lexer->token.offset;
    wk_lexer behind = *lexer;
    WK_TRY(wk_lexer_skip_value(lexer));
    while (behind.token.offset < lexer->token.offset) {
        out->end = out->value_end = end_of(&behind.token);
        WK_TRY(wk_lexer_next(&behind));
    }
    if (!is_at(lexer, ",;"))
        return NULL;
    out->end = end_of(&lexer->token);
    return wk_lexer_next(lexer);
}

static size_t before_blanks(wk_str text, size_t at)
{
    while (at && (text.ptr[at - 1] == ' ' || text.ptr[at - 1] == '\t'))
        at--;
    return at;
}

static bool starts_line(wk_str text, size_t at)
{
    return at == 0 || text.ptr[at - 1] == '\n';
}

/* On a line of their own, unless the block ends on a line that has more. */
static void insert(const wk_edit *edit, const wk_token *closer, wk_str fields, wk_buf *out)
{
    wk_str text = edit->source.text;
    bool is_outermost = closer->kind == WK_TOKEN_END;
    size_t at = is_outermost ? text.len : before_blanks(text, closer->offset);
    wk_buf_add(out, text.ptr, at);
    if (is_outermost)
        wk_buf_add_text(out, starts_line(text, at) ? "" : "\n");
    else if (starts_line(text, at))
        wk_buf_addf(out, "%.*s  ", (int)(closer->offset - at), text.ptr + at);
    else
        wk_buf_add_char(out, ' ');
    wk_buf_add_str(out, fields);
    if (is_outermost || starts_line(text, at))
        wk_buf_add_char(out, '\n');
    else if (at == closer->offset)
        wk_buf_add_char(out, ' ');
    wk_buf_add(out, text.ptr + at, text.len - at);
}

wk_error *wk_edit_add(wk_edit *edit, const void *block, const char *format, ...)
{
    wk_lexer lexer;
    WK_TRY(enter(edit, block, &lexer));
    for (entry passed; lexer.token.kind == WK_TOKEN_NAME;)
        WK_TRY(read_entry(&lexer, &passed));

    wk_buf fields = {0};
    va_list args;
    va_start(args, format);
    wk_buf_vaddf(&fields, format, args);
    va_end(args);
    wk_buf text = {.failed = fields.failed};
    insert(edit, &lexer.token, wk_buf_str(&fields), &text);
    wk_buf_fini(&fields);
    return finish(edit, NULL, &text);
}

/* Copies the text up to the entry, and returns where it goes on. A line left empty goes too. */
static size_t drop(wk_str text, size_t from, const entry *e, wk_buf *out)
{
    size_t start = WK_MAX(before_blanks(text, e->start), from);
    size_t end = e->end + strspn(text.ptr + e->end, " \t");
    bool is_alone = starts_line(text, start) && text.ptr[end] == '\n';
    wk_buf_add(out, text.ptr + from, (is_alone ? start : e->start) - from);
    return end + is_alone;
}

wk_error *wk_edit_set(wk_edit *edit, const void *block, const char *field, const char *value)
{
    wk_str old = edit->source.text;
    wk_buf text = {0};
    size_t copied = 0;
    wk_lexer lexer;
    wk_error *err = enter(edit, block, &lexer);
    while (!err && lexer.token.kind == WK_TOKEN_NAME) {
        entry e;
        err = read_entry(&lexer, &e);
        if (err || !wk_str_eq(e.name, wk_str_of(field)))
            continue;
        if (value && !copied) {
            wk_buf_add(&text, old.ptr, e.value);
            wk_buf_add_text(&text, value);
            copied = e.value_end;
        } else {
            copied = drop(old, copied, &e, &text);
        }
    }
    if (!err && !copied)
        return value ? wk_edit_add(edit, block, "%s: %s", field, value) : NULL;
    wk_buf_add(&text, old.ptr + copied, old.len - copied);
    return finish(edit, err, &text);
}
