/* key_file.c: see key_file.h. Keys are compared only as digests under a random secret. A caller
 * cannot know the digest of its guess, so how far a search or a comparison gets tells it nothing.
 */
#include "frontend/key_file.h"

#include "base/percent.h"
#include "base/siphash.h"

#include <ctype.h>
#include <errno.h>
#include <sys/random.h>

#define FORMAT_NAME "whelk-api-keys"
#define FORMAT_VERSION "1"
#define LONGEST_NAME 64

typedef struct {
    wk_digest digest;
    wk_grant grant;
    size_t line;
} entry;

struct wk_key_file {
    wk_digest secret;
    wk_buf entries; /* sorted by digest */
    wk_arena arena;
};

static wk_digest digest_of(const wk_key_file *file, wk_str key)
{
    wk_siphash hash;
    wk_siphash_init(&hash, file->secret);
    wk_siphash_add(&hash, key.ptr, key.len);
    return wk_siphash_finish(&hash);
}

static int by_digest(const void *a, const void *b)
{
    return memcmp(&((const entry *)a)->digest, &((const entry *)b)->digest, sizeof(wk_digest));
}

/* Empty at the end of the line, and where a comment starts. */
static wk_str next_word(wk_str *line)
{
    wk_str rest = wk_str_trim(*line);
    wk_str word = {rest.ptr, 0};
    if (!wk_str_starts(rest, WK_STR("#")))
        while (word.len < rest.len && rest.ptr[word.len] != ' ' && rest.ptr[word.len] != '\t')
            word.len++;
    *line = (wk_str){rest.ptr + word.len, rest.len - word.len};
    return word;
}

static wk_error *read_heading(wk_str first, wk_str rest)
{
    if (!wk_str_eq(first, WK_STR(FORMAT_NAME)))
        return wk_errorf(WK_INVALID_ARG,
                         "the file must start with '" FORMAT_NAME " " FORMAT_VERSION "'");
    if (!wk_str_eq(next_word(&rest), WK_STR(FORMAT_VERSION)) || next_word(&rest).len)
        return wk_errorf(WK_UNSUPPORTED,
                         "this release reads only version " FORMAT_VERSION " of the format");
    return NULL;
}

/* The characters are those of a bearer token in RFC 6750. */
static wk_error *check_key(wk_str key)
{
    for (size_t i = 0; i < key.len; i++)
        if (!key.ptr[i] || !(isalnum((unsigned char)key.ptr[i]) || strchr("-._~+/=", key.ptr[i])))
            return wk_errorf(WK_INVALID_ARG, "a key may have only letters, digits and -._~+/=");
    if (key.len < WK_SHORTEST_KEY || key.len > WK_LONGEST_KEY)
        return wk_errorf(WK_INVALID_ARG,
                         "the line must start with a key of %d to %d characters; 'openssl rand "
                         "-hex 24' makes one",
                         WK_SHORTEST_KEY, WK_LONGEST_KEY);
    return NULL;
}

static wk_error *read_roles(wk_str list, unsigned *roles)
{
    do {
        wk_str name = wk_str_cut(&list, ',');
        if (wk_str_eq(name, WK_STR("infer")))
            *roles |= WK_ROLE_INFER;
        else if (wk_str_eq(name, WK_STR("read")))
            *roles |= WK_ROLE_READ;
        else if (wk_str_eq(name, WK_STR("manage")))
            *roles |= WK_ROLE_MANAGE | WK_ROLE_READ;
        else
            return wk_errorf(WK_INVALID_ARG, "the key must be followed by its roles: one or more "
                                             "of infer, read and manage, joined by commas");
    } while (list.len);
    return NULL;
}

static wk_error *read_names(wk_str list, wk_arena *arena, wk_buf *names)
{
    while (list.len) {
        wk_str name = wk_str_cut(&list, ',');
        if (!name.len || memchr(name.ptr, '*', name.len))
            return wk_errorf(WK_INVALID_ARG, "expected whole names of models, or a * by itself");
        if (!wk_percent_decode(arena, &name))
            return wk_error_no_memory();
        if (memchr(name.ptr, '\0', name.len))
            return wk_errorf(WK_INVALID_ARG, "the name of a model holds a NUL");
        wk_buf_add_str(names, name);
        wk_buf_add_char(names, '\0');
    }
    return names->failed ? wk_error_no_memory() : NULL;
}

/* The list cannot be left out, so that a file which is cut short never widens a key. */
static wk_error *read_models(wk_str list, wk_arena *arena, wk_scope *scope)
{
    if (wk_str_eq(list, WK_STR("*")))
        return NULL;
    if (!list.len)
        return wk_errorf(WK_INVALID_ARG, "the roles must be followed by names of models, joined "
                                         "by commas, or by * for all");
    wk_buf names = {0};
    wk_error *err = read_names(list, arena, &names);
    if (!err) {
        scope->names = (wk_str){wk_arena_copy(arena, names.ptr, names.len), names.len};
        err = scope->names.ptr ? NULL : wk_error_no_memory();
    }
    wk_buf_fini(&names);
    return err;
}

static wk_error *further_word(void)
{
    return wk_errorf(WK_INVALID_ARG, "expected KEY ROLES MODELS and perhaps name=NAME, and found a "
                                     "further word; lists have commas and no spaces");
}

static wk_error *read_name(wk_str word, size_t line, wk_str key, wk_arena *arena, wk_str *name)
{
    bool is_given = word.len;
    if (is_given && !wk_str_eq(wk_str_cut(&word, '='), WK_STR("name")))
        return further_word();
    if (is_given && (!word.len || word.len > LONGEST_NAME))
        return wk_errorf(WK_INVALID_ARG, "name= must be followed by 1 to %d bytes", LONGEST_NAME);
    if (is_given && memmem(word.ptr, word.len, key.ptr, key.len))
        return wk_errorf(WK_INVALID_ARG, "the name is logged, so it must not hold the key");
    const char *text =
        is_given ? wk_arena_text(arena, word) : wk_arena_textf(arena, "line %zu", line);
    if (!text)
        return wk_error_no_memory();
    *name = wk_str_of(text);
    return NULL;
}

static wk_error *read_entry(wk_key_file *file, wk_str key, wk_str rest, size_t line)
{
    WK_TRY(check_key(key));
    entry made = {.digest = digest_of(file, key), .line = line};
    WK_TRY(read_roles(next_word(&rest), &made.grant.roles));
    WK_TRY(read_models(next_word(&rest), &file->arena, &made.grant.scope));
    WK_TRY(read_name(next_word(&rest), line, key, &file->arena, &made.grant.name));
    if (next_word(&rest).len)
        return further_word();
    wk_buf_add(&file->entries, &made, sizeof made);
    return file->entries.failed ? wk_error_no_memory() : NULL;
}

static wk_error *sort(wk_key_file *file)
{
    entry *entries = (void *)file->entries.ptr;
    size_t count = wk_key_file_count(file);
    if (count)
        qsort(entries, count, sizeof *entries, by_digest);
    for (size_t i = 1; i < count; i++)
        if (by_digest(&entries[i - 1], &entries[i]) == 0)
            return wk_errorf(WK_INVALID_ARG, "lines %zu and %zu have the same key",
                             WK_MIN(entries[i - 1].line, entries[i].line),
                             WK_MAX(entries[i - 1].line, entries[i].line));
    return NULL;
}

static wk_error *fill(wk_key_file *file, wk_str text)
{
    if (getentropy(&file->secret, sizeof file->secret) != 0)
        return wk_errorf(WK_UNAVAILABLE, "the system gives no random bytes: %s", strerror(errno));
    bool has_heading = false;
    for (size_t number = 1; text.len; number++) {
        wk_str line = wk_str_cut(&text, '\n');
        wk_str first = next_word(&line);
        if (!first.len)
            continue;
        WK_TRY(wk_error_wrap(has_heading ? read_entry(file, first, line, number)
                                         : read_heading(first, line),
                             "line %zu", number));
        has_heading = true;
    }
    return has_heading ? sort(file) : read_heading(WK_STR(""), WK_STR(""));
}

wk_error *wk_key_file_parse(wk_str text, wk_key_file **out)
{
    *out = NULL;
    wk_key_file *file = wk_zalloc(sizeof *file);
    if (!file)
        return wk_error_no_memory();
    wk_error *err = fill(file, text);
    if (err)
        wk_key_file_free(file);
    else
        *out = file;
    return err;
}

size_t wk_key_file_count(const wk_key_file *file)
{
    return file->entries.len / sizeof(entry);
}

const wk_grant *wk_key_file_find(const wk_key_file *file, wk_str key)
{
    if (key.len > WK_LONGEST_KEY || !file->entries.len)
        return NULL;
    entry wanted = {.digest = digest_of(file, key)};
    const entry *found =
        bsearch(&wanted, file->entries.ptr, wk_key_file_count(file), sizeof wanted, by_digest);
    return found ? &found->grant : NULL;
}

void wk_key_file_free(wk_key_file *file)
{
    if (!file)
        return;
    wk_buf_fini(&file->entries);
    wk_arena_fini(&file->arena);
    free(file);
}
