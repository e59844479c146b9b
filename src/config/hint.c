/* hint.c: see hint.h. In order, the best guess is a known synonym, the name less its prefix (FP32
 * for TYPE_FP32), a likely slip of the keys, and a name that the wrong one is a part of. */
#include "config/hint.h"

#include "base/suggest.h"

#define MAX_SEARCH_DEPTH 6

/* What other tools, and the inference protocol itself, call things. */
static const struct {
    const char *written;
    const char *meant;
} synonyms[] = {
    {"BYTES", "TYPE_STRING"}, {"FLOAT", "TYPE_FP32"},    {"FLOAT16", "TYPE_FP16"},
    {"FLOAT32", "TYPE_FP32"}, {"FLOAT64", "TYPE_FP64"},  {"DOUBLE", "TYPE_FP64"},
    {"HALF", "TYPE_FP16"},    {"BFLOAT16", "TYPE_BF16"}, {"shape", "dims"},
    {"dims", "shape"},        {"dtype", "data_type"},    {"labels", "label_filename"},
};

typedef struct {
    wk_suggestion slip;
    const char *certain;
    const char *container; /* the shortest */
} guess;

/* TYPE_FP32 gives FP32. */
static wk_str without_prefix(wk_str name)
{
    wk_str rest = name;
    wk_str_cut(&rest, '_');
    return rest.len ? rest : name;
}

static bool contains(wk_str whole, wk_str part)
{
    for (size_t i = 0; i + part.len <= whole.len; i++) {
        if (wk_str_eq_nocase((wk_str){whole.ptr + i, part.len}, part))
            return true;
    }
    return false;
}

static void offer(guess *so_far, const char *valid)
{
    wk_str wrong = so_far->slip.wrong;
    wk_str name = wk_str_of(valid);
    wk_suggestion_offer(&so_far->slip, valid);
    if (wk_str_eq_nocase(wrong, without_prefix(name)))
        so_far->certain = valid;
    for (size_t i = 0; i < WK_COUNT_OF(synonyms); i++) {
        if (strcmp(synonyms[i].meant, valid) == 0 &&
            wk_str_eq_nocase(without_prefix(wrong), wk_str_of(synonyms[i].written)))
            so_far->certain = valid;
    }
    if (wrong.len >= 3 && contains(name, wrong) &&
        (!so_far->container || name.len < strlen(so_far->container)))
        so_far->container = valid;
}

static const char *best(const guess *so_far)
{
    if (so_far->certain)
        return so_far->certain;
    const char *slip = wk_suggestion_likely(&so_far->slip);
    return slip ? slip : so_far->container;
}

/* Fills path with the `depth` fields that lead from type to a message with a field called name. */
static bool find_home(const wk_message_type *type, wk_str name, const wk_field **path, size_t depth)
{
    if (depth == 0)
        return wk_field_named(type, name) != NULL;
    for (unsigned i = 0; i < type->n_fields; i++) {
        *path = &type->fields[i];
        if ((*path)->type == PROTOBUF_C_TYPE_MESSAGE &&
            find_home((*path)->descriptor, name, path + 1, depth - 1))
            return true;
    }
    return false;
}

static bool add_home_under(const wk_message_type *type, wk_str name, wk_buf *out)
{
    const wk_field *path[MAX_SEARCH_DEPTH];
    for (size_t depth = 1; depth <= MAX_SEARCH_DEPTH; depth++) {
        if (!find_home(type, name, path, depth))
            continue;
        wk_buf_add_text(out, "; it is valid inside '");
        for (size_t i = 0; i < depth; i++)
            wk_buf_addf(out, "%s { ", path[i]->name);
        for (size_t i = 0; i < depth; i++)
            wk_buf_add_text(out, i + 1 < depth ? "} " : "}'");
        return true;
    }
    return false;
}

static bool add_home(const wk_message_type *root, const wk_message_type *type, wk_str name,
                     wk_buf *out)
{
    if (wk_field_named(root, name)) {
        wk_buf_add_text(out, "; it is valid at the top level, so a '}' may be missing before it");
        return true;
    }
    return add_home_under(type, name, out) || add_home_under(root, name, out);
}

const wk_field *wk_hint_field(const wk_message_type *root, const wk_message_type *type,
                              wk_str wrong, wk_buf *out)
{
    guess so_far = {.slip.wrong = wrong};
    for (unsigned i = 0; i < type->n_fields; i++)
        offer(&so_far, type->fields[i].name);

    bool has_home = add_home(root, type, wrong, out);
    if (best(&so_far))
        wk_buf_addf(out, "; did you mean '%s'?", best(&so_far));
    else if (!so_far.slip.nearest)
        wk_buf_add_text(out, "; this block has no fields");
    else if (!has_home)
        wk_buf_addf(out, "; the nearest valid name is '%s'", so_far.slip.nearest);
    return best(&so_far) && !has_home ? wk_field_named(type, wk_str_of(best(&so_far))) : NULL;
}

const ProtobufCEnumValue *wk_hint_enum(const ProtobufCEnumDescriptor *type, wk_str wrong,
                                       wk_buf *out)
{
    guess so_far = {.slip.wrong = wrong};
    for (unsigned i = 0; i < type->n_values; i++)
        offer(&so_far, type->values[i].name);

    if (best(&so_far)) {
        wk_buf_addf(out, "; did you mean '%s'?", best(&so_far));
        return wk_enum_named(type, wk_str_of(best(&so_far)));
    }
    for (unsigned i = 0; i < type->n_values; i++)
        wk_buf_addf(out, "%s%s", i ? ", " : "; the valid values are ", type->values[i].name);
    return NULL;
}
