/* flag.c: see flag.h. */
#include "cli/flag.h"

#include "base/buf.h"
#include "base/suggest.h"

#include <inttypes.h>

#define HELP_INDENT 6
#define HELP_WIDTH 80

static const wk_flag *row(const wk_flag_table *table, size_t index)
{
    return (const void *)((const char *)table->rows + index * table->row_size);
}

static bool fits(const wk_flag *flag, wk_str prefix)
{
    return flag->kind != WK_FLAG_HEADING && prefix.len &&
           wk_str_starts(wk_str_of(flag->name), prefix);
}

static wk_error *unknown_flag(const wk_flag_table *table, const char *word, wk_str name)
{
    wk_suggestion suggestion = {.wrong = name};
    for (size_t i = 0; i < table->count; i++)
        if (row(table, i)->kind != WK_FLAG_HEADING)
            wk_suggestion_offer(&suggestion, row(table, i)->name);
    const char *likely = wk_suggestion_likely(&suggestion);
    wk_error *err =
        wk_errorf(WK_INVALID_ARG, "unrecognized option '%.*s'", (int)strcspn(word, "="), word);
    return likely ? wk_error_append(err, "; did you mean '--%s'?", likely)
                  : wk_error_append(err, "; --help lists the options");
}

static wk_error *ambiguous_flag(const wk_flag_table *table, wk_str prefix)
{
    wk_error *err =
        wk_errorf(WK_INVALID_ARG, "option '--%.*s' is ambiguous; it could be", WK_STR_ARG(prefix));
    for (size_t i = 0; i < table->count; i++)
        if (fits(row(table, i), prefix))
            err = wk_error_append(err, " '--%s'", row(table, i)->name);
    return err;
}

/* Returns how many flags the name could stand for; *found is one of them. */
static size_t find(const wk_flag_table *table, wk_str name, const wk_flag **found)
{
    size_t count = 0;
    for (size_t i = 0; i < table->count; i++) {
        const wk_flag *flag = row(table, i);
        if (!fits(flag, name))
            continue;
        if (!flag->name[name.len]) {
            *found = flag;
            return 1;
        }
        if (count && flag->yields && !(*found)->yields)
            continue;
        count = count && flag->yields == (*found)->yields ? count + 1 : 1;
        *found = flag;
    }
    return count;
}

wk_error *wk_flag_next(const wk_flag_table *table, char ***arguments, const wk_flag **flag,
                       wk_flag_value *value)
{
    const char *word = *(*arguments)++;
    const char *start = word + strspn(word, "-");
    wk_str name = {start, strcspn(start, "=")};
    size_t count = start == word + 2 ? find(table, name, flag) : 0;
    if (count != 1)
        return count ? ambiguous_flag(table, name) : unknown_flag(table, word, name);

    if (start[name.len] == '=')
        return wk_flag_parse(*flag, start + name.len + 1, value);
    if ((*flag)->kind == WK_FLAG_SWITCH)
        return wk_flag_parse(*flag, "true", value);
    if (!**arguments || strncmp(**arguments, "--", 2) == 0)
        return wk_errorf(WK_INVALID_ARG, "option '--%s' requires an argument", (*flag)->name);
    return wk_flag_parse(*flag, *(*arguments)++, value);
}

static bool parse_bool(wk_str text, int64_t *out)
{
    bool truth;
    if (!wk_str_to_bool(text, &truth))
        return false;
    *out = truth;
    return true;
}

static bool parse_choice(const wk_flag *flag, wk_str text, int64_t *out)
{
    *out = 0;
    for (wk_str words = wk_str_of(flag->form); words.len; ++*out)
        if (wk_str_eq_nocase(wk_str_cut(&words, '|'), text))
            return true;
    return false;
}

wk_error *wk_flag_parse(const wk_flag *flag, const char *text, wk_flag_value *value)
{
    *value = (wk_flag_value){.text = text};
    wk_str word = wk_str_of(text);
    int64_t max = flag->max ? flag->max : INT32_MAX;
    switch (flag->kind) {
    case WK_FLAG_SWITCH:
    case WK_FLAG_BOOL:
        if (parse_bool(word, &value->number))
            return NULL;
        return wk_errorf(WK_INVALID_ARG, "--%s: expected true or false, got '%s'", flag->name,
                         text);
    case WK_FLAG_LEVEL:
    case WK_FLAG_INTEGER:
        if (flag->kind == WK_FLAG_LEVEL && parse_bool(word, &value->number))
            return NULL;
        if (wk_str_to_i64(word, &value->number) && value->number >= flag->min &&
            value->number <= max)
            return NULL;
        return wk_errorf(WK_INVALID_ARG, "--%s: expected %" PRId64 " to %" PRId64 ", got '%s'",
                         flag->name, flag->min, max, text);
    case WK_FLAG_CHOICE:
        if (parse_choice(flag, word, &value->number))
            return NULL;
        return wk_errorf(WK_INVALID_ARG, "--%s: expected %s, got '%s'", flag->name, flag->form,
                         text);
    default:
        return NULL;
    }
}

typedef struct {
    const wk_flag_table *table;
    char **arguments;
    wk_command_line *out;
} reader;

static void note_use(const reader *r, const wk_flag *flag, wk_flag_value value)
{
    size_t index = (size_t)((const char *)flag - (const char *)r->table->rows) / r->table->row_size;
    r->out->values[index] = value;
    r->out->uses[r->out->use_count++] = (wk_flag_use){index, value};
}

/* One word of letters, with the next word if that is a value. */
static wk_error *read_letters(reader *r)
{
    const char *letters = *r->arguments++ + 1;
    while (*letters) {
        size_t index = 0;
        while (index < r->table->count && row(r->table, index)->letter != *letters)
            index++;
        if (index == r->table->count)
            return wk_errorf(WK_INVALID_ARG, "unrecognized option '-%c'; --help lists the options",
                             *letters);
        const wk_flag *flag = row(r->table, index);
        letters++;
        const char *text = "true";
        if (flag->kind != WK_FLAG_SWITCH) {
            if (!*letters && !*r->arguments)
                return wk_errorf(WK_INVALID_ARG, "option '-%c' requires an argument", flag->letter);
            text = *letters ? letters : *r->arguments++;
            letters = "";
        }
        wk_flag_value value;
        WK_TRY(wk_flag_parse(flag, text, &value));
        note_use(r, flag, value);
    }
    return NULL;
}

static wk_error *read_words(reader *r)
{
    bool flags_ended = false;
    while (*r->arguments) {
        const char *word = *r->arguments;
        if (flags_ended || word[0] != '-' || !word[1]) {
            r->out->words[r->out->word_count++] = *r->arguments++;
        } else if (strcmp(word, "--") == 0) {
            flags_ended = true;
            r->arguments++;
        } else if (word[1] == '-') {
            const wk_flag *flag = NULL;
            wk_flag_value value = {0};
            WK_TRY(wk_flag_next(r->table, &r->arguments, &flag, &value));
            note_use(r, flag, value);
        } else {
            WK_TRY(read_letters(r));
        }
    }
    return NULL;
}

wk_error *wk_flag_read_all(const wk_flag_table *table, char **arguments, wk_arena *arena,
                           wk_command_line *out)
{
    size_t count = 0;
    size_t most_uses = 0; /* each takes a character at least */
    for (; arguments[count]; count++)
        most_uses += arguments[count][0] == '-' ? strlen(arguments[count]) : 0;
    *out = (wk_command_line){.values = wk_arena_array(arena, table->count, sizeof *out->values),
                             .uses = wk_arena_array(arena, most_uses, sizeof *out->uses),
                             .words = (char **)wk_arena_array(arena, count, sizeof *out->words)};
    if (!out->values || !out->uses || !out->words)
        return wk_error_no_memory();
    for (size_t i = 0; i < table->count; i++)
        if (row(table, i)->initial)
            WK_TRY(wk_flag_parse(row(table, i), row(table, i)->initial, &out->values[i]));
    return read_words(&(reader){table, arguments, out});
}

void wk_flag_describe_all(FILE *out, const wk_flag_table *table)
{
    for (size_t i = 0; i < table->count; i++)
        wk_flag_describe(out, row(table, i), NULL);
}

static void print_wrapped(FILE *out, wk_str text)
{
    size_t column = HELP_WIDTH;
    while (text.len) {
        wk_str word = wk_str_cut(&text, ' ');
        if (!word.len)
            continue;
        if (column + 1 + word.len > HELP_WIDTH) {
            column = HELP_INDENT - 1;
            fprintf(out, "\n%*s", (int)column, "");
        }
        fprintf(out, " %.*s", WK_STR_ARG(word));
        column += 1 + word.len;
    }
    fputc('\n', out);
}

void wk_flag_describe(FILE *out, const wk_flag *flag, const char *remark)
{
    if (flag->kind == WK_FLAG_HEADING) {
        fprintf(out, "\n%s:\n", flag->name);
        return;
    }
    if (flag->letter)
        fprintf(out, "  -%c", flag->letter);
    fprintf(out, "  --%s", flag->name);
    if (flag->form)
        fprintf(out, "=%s", flag->form);
    else if (flag->kind != WK_FLAG_SWITCH)
        fputs(flag->kind == WK_FLAG_BOOL   ? "=BOOL"
              : flag->kind == WK_FLAG_TEXT ? "=TEXT"
                                           : "=N",
              out);

    wk_buf text = {0};
    wk_buf_addf(&text, "%s %s", flag->help ? flag->help : "", remark ? remark : "");
    if (flag->initial)
        wk_buf_addf(&text, " Default: %s.", flag->initial);
    print_wrapped(out, wk_buf_str(&text));
    wk_buf_fini(&text);
}
