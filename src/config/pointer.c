/* pointer.c: see pointer.h. It reads what wk_config_fault and wk_lexer_error write. */
#include "config/pointer.h"

#include "config/internal.h"

#include <ctype.h>

/* ---- Messages that have a position ---- */

static wk_str after(wk_str text, const char *end)
{
    return (wk_str){end, (size_t)(text.ptr + text.len - end)};
}

static bool take_number(wk_str *rest, uint64_t *out)
{
    if (!wk_str_starts(*rest, WK_STR(":")))
        return false;
    wk_str digits = {rest->ptr + 1, 0};
    while (digits.len + 1 < rest->len && isdigit((unsigned char)digits.ptr[digits.len]))
        digits.len++;
    *rest = after(*rest, digits.ptr + digits.len);
    return wk_str_to_u64(digits, out);
}

/* Takes PATH:LINE:COLUMN and then `closer` off the front of text. */
static bool take_position(wk_str *text, wk_str closer, wk_pointed *out)
{
    for (size_t i = 1; i < text->len; i++) {
        wk_str rest = after(*text, text->ptr + i);
        if (take_number(&rest, &out->line) && take_number(&rest, &out->column) &&
            wk_str_starts(rest, closer)) {
            out->file = (wk_str){text->ptr, i};
            *text = after(rest, rest.ptr + closer.len);
            return true;
        }
    }
    return false;
}

wk_pointed wk_pointer_split(wk_str message)
{
    wk_pointed found = {.excerpt = message};
    wk_str first = wk_str_cut(&found.excerpt, '\n');
    wk_str opening = WK_STR(WK_SYNTAX_ERROR_OPENING);
    const char *syntax = memmem(first.ptr, first.len, opening.ptr, opening.len);
    if (syntax) {
        found.cause = after(first, syntax + opening.len);
        if (take_position(&found.cause, WK_STR(": "), &found))
            return found;
    }
    opening = WK_STR(WK_POSITION_OPENING);
    for (found.cause = first; found.excerpt.len && found.cause.len; found.cause.len--) {
        wk_str rest = after(first, first.ptr + found.cause.len);
        if (!wk_str_starts(rest, opening))
            continue;
        rest = after(rest, rest.ptr + opening.len);
        if (take_position(&rest, WK_STR(")"), &found) && !rest.len)
            return found;
    }
    return (wk_pointed){.cause = message};
}

/* ---- Messages that have none ---- */

/* The surer first. */
typedef enum {
    BY_FILE,
    BY_NAME,
    BY_SETTING,
    NOT_MENTIONED,
} evidence;

typedef struct {
    const Inference__ModelConfig *model;
    wk_str text;
    evidence best;
    size_t offset; /* of that mention */
    const wk_message *message;
    const wk_field *field;
} search;

static bool is_in_word(char c)
{
    return isalnum((unsigned char)c) || c == '_';
}

/* The offset of word where it stands alone, or SIZE_MAX. With `openers` it follows one of them. */
static size_t find_word(wk_str text, const char *word, const char *openers)
{
    size_t length = strlen(word);
    for (size_t at = 0; length && at + length <= text.len; at++) {
        char before = (char)(at ? text.ptr[at - 1] : ' ');
        char next = (char)(at + length < text.len ? text.ptr[at + length] : ' ');
        bool is_apart = openers ? before && strchr(openers, before) && next == '\''
                                : !is_in_word(before) && !is_in_word(next);
        if (is_apart && memcmp(text.ptr + at, word, length) == 0)
            return at;
    }
    return SIZE_MAX;
}

/* A mention that starts later in a dotted name, as in optimization.cuda, is the closer one. */
static void offer(search *s, evidence kind, size_t offset, const wk_message *message,
                  const wk_field *field)
{
    if (offset == SIZE_MAX || kind > s->best)
        return;
    bool refines = kind == BY_SETTING && s->field && offset > s->offset &&
                   s->text.ptr[offset - 1] == '.' && s->field->descriptor == message->descriptor;
    if (kind == s->best && offset >= s->offset && !refines)
        return;
    *s = (search){s->model, s->text, kind, offset, message, field};
}

/* Whether it could be a word of the sentence otherwise. */
static bool needs_quotes(const wk_field *field, const char *value)
{
    return !strchr(value, '.') &&
           !(strcmp(field->name, "key") == 0 && wk_str_starts(wk_str_of(value), WK_STR("TRITON_")));
}

static void offer_text(search *s, const wk_message *message, const wk_field *field,
                       const char *value)
{
    if (strcmp(value, s->model->name) == 0)
        return;
    if (strstr(field->name, "file"))
        offer(s, BY_FILE, find_word(s->text, value, "/'"), message, field);
    else if (!wk_str_ends(wk_str_of(field->name), WK_STR("value")))
        offer(s, BY_NAME, find_word(s->text, value, needs_quotes(field, value) ? "'" : NULL),
              message, field);
}

/* Words such as "input" and "count" are too common in a sentence to name a setting there. */
static void offer_setting(search *s, const wk_message *message, const wk_field *field)
{
    size_t offset = find_word(s->text, field->name, NULL);
    if (offset == SIZE_MAX)
        return;
    size_t end = offset + strlen(field->name);
    bool is_unique = message == &s->model->base && wk_field_kind_of(field) != WK_FIELD_MESSAGE;
    bool is_rare = strchr(field->name, '_') || strcmp(field->name, "passive") == 0 ||
                   strcmp(field->name, "global") == 0;
    if (is_rare || (offset && s->text.ptr[offset - 1] == '.') ||
        (end + 1 < s->text.len && s->text.ptr[end] == '.' && is_in_word(s->text.ptr[end + 1])))
        offer(s, is_unique ? BY_NAME : BY_SETTING, offset, message, field);
}

static void look_in(search *s, const wk_message *message)
{
    for (const wk_field *field = NULL; (field = wk_field_after(message->descriptor, field));) {
        if (!wk_message_place(message, field))
            continue;
        offer_setting(s, message, field);
        if (strcmp(field->name, "gpus") == 0)
            offer(s, BY_SETTING, find_word(s->text, "KIND_GPU", NULL), message, field);
        for (size_t i = 0; i < wk_field_count(message, field); i++) {
            wk_value value = wk_field_get(message, field, i);
            if (wk_field_kind_of(field) == WK_FIELD_MESSAGE)
                look_in(s, value.message);
            else if (wk_field_kind_of(field) == WK_FIELD_STRING)
                offer_text(s, message, field, value.text);
            else if (field->descriptor == &inference__model_instance_group__kind__descriptor)
                offer(s, BY_SETTING,
                      find_word(s->text, wk_enum_name(field->descriptor, value.integer), NULL),
                      message, field);
        }
    }
}

/* A field of the model, for a mention of something that follows from it. */
static void offer_instead(search *s, evidence kind, size_t offset, const char *name)
{
    const wk_message *model = &s->model->base;
    const wk_field *field = wk_field_named(model->descriptor, wk_str_of(name));
    if (wk_message_place(model, field))
        offer(s, kind, offset, model, field);
}

/* Within the tensor that was named. */
static const char *closer_field(const search *s)
{
    static const struct {
        const char *word;
        const char *field;
    } words[] = {{"datatype", "data_type"}, {"dimensions", "dims"}, {"optional", "optional"}};
    for (size_t i = 0; s->best == BY_NAME && i < WK_COUNT_OF(words); i++) {
        const wk_field *field = wk_field_named(s->message->descriptor, wk_str_of(words[i].field));
        if (field && wk_message_place(s->message, field) &&
            find_word(s->text, words[i].word, NULL) != SIZE_MAX)
            return field->name;
    }
    return s->field->name;
}

wk_error *wk_config_point_at_mention(const wk_config *config, wk_str message)
{
    search s = {.model = config->model, .text = message, .best = NOT_MENTIONED};
    look_in(&s, &config->model->base);
    offer_instead(&s, BY_NAME, find_word(message, config->model->backend, "'"), "platform");
    offer_instead(&s, BY_SETTING, find_word(message, "inputs", NULL), "input");
    offer_instead(&s, BY_SETTING, find_word(message, "outputs", NULL), "output");
    if (s.best == NOT_MENTIONED)
        return NULL;
    return wk_config_fault(config, s.message, closer_field(&s), "%.*s", (int)message.len,
                           message.ptr);
}

const char *wk_config_path(const wk_config *config)
{
    return config->source.path;
}
