/* settings.c: see settings.h. No message quotes what a file holds. */
#include "s3/settings.h"

#include "base/file.h"
#include "s3/address.h"

#include <jansson.h>

#define MOST_FILE_BYTES ((size_t)16 << 20)
#define TRITON_FILE "TRITON_CLOUD_CREDENTIAL_PATH"

const char *wk_variable(const char *name)
{
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

/* ---- AWS's files ---- */

static wk_error *add(wk_aws_settings *self, const char *section, wk_str parent, wk_str key,
                     wk_str value)
{
    char *name = wk_arena_textf(&self->arena, "%.*s%s%.*s", (int)parent.len, parent.ptr,
                                parent.len ? "." : "", (int)key.len, key.ptr);
    wk_aws_entry entry = {section, name, wk_arena_text(&self->arena, value)};
    wk_aws_entry *entries =
        wk_arena_make_room(&self->arena, self->entries, sizeof entry, self->count, &self->capacity);
    if (!section || !name || !entry.value || !entries)
        return wk_error_no_memory();
    for (; *name; name++)
        if (*name >= 'A' && *name <= 'Z')
            *name |= 0x20;
    self->entries = entries;
    entries[self->count++] = entry;
    return NULL;
}

static const char *section_named(wk_aws_settings *self, wk_str name, bool is_config)
{
    wk_str kind = WK_STR("profile");
    if (is_config && !wk_str_eq(name, WK_STR("default")))
        kind = wk_str_cut(&name, ' ');
    name = wk_str_trim(name);
    if (name.len > 1 && (name.ptr[0] == '"' || name.ptr[0] == '\''))
        name = (wk_str){name.ptr + 1, name.len - 2};
    return wk_arena_textf(&self->arena, "%.*s %.*s", (int)kind.len, kind.ptr, (int)name.len,
                          name.ptr);
}

/* Lines that are indented further than a key belong to it. */
static wk_error *parse(wk_aws_settings *self, wk_str rest, bool is_config)
{
    const char *section = "";
    wk_str parent = WK_STR("");
    ptrdiff_t parent_indent = 0;
    while (rest.len) {
        wk_str whole = wk_str_cut(&rest, '\n');
        wk_str line = wk_str_trim(whole);
        if (!line.len || line.ptr[0] == '#' || line.ptr[0] == ';')
            continue;
        if (line.ptr[0] == '[') {
            wk_str_cut(&line, '[');
            section = section_named(self, wk_str_trim(wk_str_cut(&line, ']')), is_config);
            parent.len = 0;
            WK_TRY(add(self, section, parent, parent, parent)); /* an empty one exists too */
            continue;
        }
        ptrdiff_t indent = line.ptr - whole.ptr;
        size_t split = 0;
        while (split < line.len && line.ptr[split] != '=' && line.ptr[split] != ':')
            split++;
        if (split == line.len)
            continue;
        wk_str key = wk_str_trim(wk_str_cut(&line, line.ptr[split]));
        bool is_nested = parent.len && indent > parent_indent;
        WK_TRY(add(self, section, is_nested ? parent : WK_STR(""), key, wk_str_trim(line)));
        if (!is_nested)
            parent = key, parent_indent = indent;
    }
    return NULL;
}

static wk_error *read_aws_file(wk_aws_settings *self, const char *variable, const char *usual,
                               bool is_config)
{
    const char *given = wk_variable(variable);
    const char *path = given ? given : usual;
    if (wk_str_starts(wk_str_of(path), WK_STR("~/"))) {
        const char *home = wk_variable("HOME");
        if (!home)
            return NULL;
        path = wk_arena_textf(&self->arena, "%s%s", home, path + 1);
    }
    if (!path)
        return wk_error_no_memory();
    if (!wk_path_exists(path))
        return NULL;
    wk_buf text = {0};
    wk_error *err = wk_file_read(path, MOST_FILE_BYTES, &text);
    if (!err)
        err = parse(self, wk_buf_str(&text), is_config);
    wk_buf_fini(&text);
    return err;
}

static const char *find(const wk_aws_settings *self, const char *kind, const char *name,
                        const char *key)
{
    for (uint32_t i = self->count; i-- > 0;) {
        const wk_aws_entry *entry = &self->entries[i];
        wk_str rest = wk_str_of(entry->section);
        if (wk_str_eq(wk_str_cut(&rest, ' '), wk_str_of(kind)) &&
            wk_str_eq(rest, wk_str_of(name)) && strcmp(entry->key, key) == 0)
            return *entry->value || !*key ? entry->value : NULL;
    }
    return NULL;
}

const char *wk_profile_value(const wk_aws_settings *settings, const char *profile, const char *key)
{
    return find(settings, "profile", profile, key);
}

const char *wk_aws_setting(const wk_aws_settings *settings, const char *variable, const char *key)
{
    const char *value = wk_variable(variable);
    return value ? value : wk_profile_value(settings, settings->profile, key);
}

/* ---- Triton's file ---- */

static wk_error *take_entry(wk_aws_settings *self, json_t *file, const char *repository)
{
    json_t *best = NULL;
    size_t best_length = 0;
    json_t *entries = json_object_get(file, "s3");
    const char *start;
    json_t *entry;
    /* Triton matches a model's path, so an entry may end in a slash. */
    const char *path = wk_arena_textf(&self->arena, "%s/", repository);
    if (!path)
        return wk_error_no_memory();
    json_object_foreach (entries, start, entry) {
        if (wk_str_starts(wk_str_of(path), wk_str_of(start)) && strlen(start) >= best_length)
            best = entry, best_length = strlen(start);
    }
    if (!best)
        return wk_errorf(WK_INVALID_ARG, "Cannot match credential for path: no name under \"s3\" "
                                         "is a start of it. The name \"\" matches all");
    static const char *const names[] = {"key_id", "secret_key", "session_token", "region",
                                        "profile"};
    const char **fields[] = {&self->triton.key_id, &self->triton.secret_key,
                             &self->triton.session_token, &self->triton.region,
                             &self->triton.profile};
    for (size_t i = 0; i < WK_COUNT_OF(names); i++) {
        const char *value = json_string_value(json_object_get(best, names[i]));
        if (!value || !*value)
            continue;
        *fields[i] = wk_arena_text(&self->arena, wk_str_of(value));
        if (!*fields[i])
            return wk_error_no_memory();
    }
    return NULL;
}

static wk_error *read_triton_file(wk_aws_settings *self, const char *path, const char *repository)
{
    wk_buf text = {0};
    wk_error *err = wk_file_read(path, MOST_FILE_BYTES, &text);
    json_error_t fault = {0};
    json_t *file = err ? NULL : json_loadb(wk_buf_str(&text).ptr, text.len, 0, &fault);
    if (file)
        err = take_entry(self, file, repository);
    else if (!err)
        err = wk_errorf(WK_INVALID_ARG, "'%s' is not JSON: see line %d, column %d", path,
                        fault.line, fault.column);
    json_decref(file);
    wk_buf_fini(&text);
    return wk_error_wrap(err, TRITON_FILE);
}

/* ---- Together ---- */

wk_error *wk_aws_settings_read(const char *repository, wk_aws_settings *out)
{
    *out = (wk_aws_settings){0};
    if (wk_variable(TRITON_FILE))
        WK_TRY(read_triton_file(out, wk_variable(TRITON_FILE), repository));
    WK_TRY(read_aws_file(out, "AWS_CONFIG_FILE", "~/.aws/config", true));
    WK_TRY(read_aws_file(out, "AWS_SHARED_CREDENTIALS_FILE", "~/.aws/credentials", false));
    const char *names[] = {out->triton.profile, wk_variable("AWS_DEFAULT_PROFILE"),
                           wk_variable("AWS_PROFILE"), "default"};
    size_t first = 0;
    while (!names[first])
        first++;
    out->profile = names[first];
    if (strcmp(out->profile, "default") != 0 && !wk_profile_value(out, out->profile, ""))
        return wk_errorf(WK_INVALID_ARG,
                         "the profile '%s' is neither in AWS's credentials file nor in its config",
                         out->profile);
    return NULL;
}

wk_error *wk_aws_endpoint(const wk_aws_settings *settings, const char *service, wk_arena *arena,
                          const char **out)
{
    *out = NULL;
    bool is_s3 = strcmp(service, "s3") == 0;
    const char *variable = is_s3 ? "AWS_ENDPOINT_URL_S3" : "AWS_ENDPOINT_URL_STS";
    const char *nested = is_s3 ? "s3.endpoint_url" : "sts.endpoint_url";
    const char *services = wk_profile_value(settings, settings->profile, "services");
    const char *choices[][2] = {
        {variable, wk_variable(variable)},
        {"AWS_ENDPOINT_URL", wk_variable("AWS_ENDPOINT_URL")},
        {nested, services ? find(settings, "services", services, nested) : NULL},
        {"endpoint_url", wk_profile_value(settings, settings->profile, "endpoint_url")}};
    for (size_t i = 0; i < WK_COUNT_OF(choices); i++)
        if (choices[i][1])
            return wk_error_wrap(wk_endpoint_parse(choices[i][1], arena, out), "%s", choices[i][0]);
    return NULL;
}

wk_error *wk_aws_region(const wk_aws_settings *settings, wk_arena *arena, const char **out)
{
    const char *choices[] = {settings->triton.region, wk_variable("AWS_DEFAULT_REGION"),
                             wk_aws_setting(settings, "AWS_REGION", "region"), "us-east-1"};
    size_t first = 0;
    while (!choices[first])
        first++;
    wk_str region = wk_str_trim(wk_str_of(choices[first]));
    if (!wk_is_region(region))
        return wk_errorf(WK_INVALID_ARG, "expected a region such as eu-west-1, got '%.*s'",
                         WK_STR_ARG(region));
    *out = wk_arena_text(arena, region);
    return *out ? NULL : wk_error_no_memory();
}
