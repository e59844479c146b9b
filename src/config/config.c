/* config.c: a config's life, its two forms, and errors that point into its text. */
#include "config/internal.h"
#include "config/message_json.h"
#include "config/message_text.h"

/* Takes err. Hands config over if it is whole, and frees it otherwise. */
static wk_error *finish(wk_config *config, wk_message *model, wk_error *err, wk_config **out)
{
    if (!err && !model)
        err = wk_error_no_memory();
    if (err) {
        wk_config_free(config);
        return err;
    }
    config->model = (Inference__ModelConfig *)model;
    *out = config;
    return NULL;
}

wk_error *wk_config_new(wk_config **out)
{
    *out = NULL;
    wk_config *config = wk_zalloc(sizeof *config);
    if (!config)
        return wk_error_no_memory();
    wk_message *model = wk_message_new(&config->arena, &inference__model_config__descriptor);
    return finish(config, model, NULL, out);
}

wk_error *wk_config_parse_text(const char *path, wk_str text, wk_config **out)
{
    *out = NULL;
    wk_config *config = wk_zalloc(sizeof *config);
    if (!config)
        return wk_error_no_memory();
    wk_message *model = NULL;
    wk_error *err = wk_source_decode(path, text, &config->arena, &config->source);
    if (!err)
        err = wk_message_from_text(&inference__model_config__descriptor, &config->source,
                                   &config->arena, &model);
    return finish(config, model, err, out);
}

wk_error *wk_config_parse_json(wk_str text, wk_config **out)
{
    *out = NULL;
    if (text.len > WK_SOURCE_MAX_SIZE)
        return wk_errorf(WK_INVALID_ARG, "the config has %zu bytes, and the limit is %zu", text.len,
                         WK_SOURCE_MAX_SIZE);
    wk_config *config = wk_zalloc(sizeof *config);
    if (!config)
        return wk_error_no_memory();
    wk_message *model;
    wk_error *err = wk_message_from_json(&inference__model_config__descriptor, text,
                                         WK_UNKNOWN_KEYS_FAIL, &config->arena, &model);
    return finish(config, model, err, out);
}

static bool copy_source(const wk_source *source, wk_config *to)
{
    if (!source->path)
        return true;
    to->source.oddity = source->oddity;
    to->source.path = wk_arena_text(&to->arena, wk_str_of(source->path));
    to->source.text = (wk_str){wk_arena_text(&to->arena, source->text), source->text.len};
    return to->source.path && to->source.text.ptr;
}

wk_error *wk_config_copy(const wk_config *config, wk_config **out)
{
    *out = NULL;
    wk_config *copy = wk_zalloc(sizeof *copy);
    if (!copy)
        return wk_error_no_memory();
    wk_message *model = NULL;
    if (copy_source(&config->source, copy))
        model = wk_message_copy(&copy->arena, &config->model->base);
    return finish(copy, model, NULL, out);
}

void wk_config_free(wk_config *config)
{
    if (!config)
        return;
    wk_arena_fini(&config->arena);
    free(config);
}

const Inference__ModelConfig *wk_config_message(const wk_config *config)
{
    return config->model;
}

void wk_config_write_json(const wk_config *config, wk_buf *out)
{
    wk_message_to_json(&config->model->base, out);
}

void wk_config_write_text(const wk_config *config, wk_buf *out)
{
    wk_message_to_text(&config->model->base, out);
}

wk_error *wk_config_set_name(wk_config *config, const char *name)
{
    return wk_config_put_text(config, config->model, "name", name);
}

void wk_config_drop_metrics(wk_config *config)
{
    config->model->model_metrics = NULL;
}

wk_error *wk_config_set_model_file(wk_config *config, const char *file_name)
{
    return wk_config_put_text(config, config->model, "default_model_filename", file_name);
}

wk_error *wk_config_set_platform(wk_config *config, const char *platform)
{
    return wk_config_put_text(config, config->model, "platform", platform);
}

wk_error *wk_config_set_runtime(wk_config *config, const char *runtime)
{
    return wk_config_put_text(config, config->model, "runtime", runtime);
}

wk_error *wk_config_add_parameter(wk_config *config, const char *key, const char *value)
{
    wk_message *entry;
    wk_message *parameter;
    WK_TRY(wk_config_put_message(config, config->model, "parameters", &entry));
    WK_TRY(wk_config_put_text(config, entry, "key", key));
    WK_TRY(wk_config_put_message(config, entry, "value", &parameter));
    WK_TRY(wk_config_put_text(config, parameter, "string_value", value));
    Inference__ModelConfig__ParametersEntry **sorted = config->model->parameters;
    size_t place = config->model->n_parameters - 1;
    for (; place > 0 && strcmp(sorted[place - 1]->key, key) > 0; place--)
        sorted[place] = sorted[place - 1];
    sorted[place] = (Inference__ModelConfig__ParametersEntry *)entry;
    return NULL;
}

static const wk_field *field_of(const wk_message *message, const char *name)
{
    return wk_field_named(message->descriptor, wk_str_of(name));
}

wk_error *wk_config_put(wk_config *config, void *message, const char *field, wk_value value)
{
    bool done = wk_field_put(&config->arena, message, field_of(message, field), value);
    return done ? NULL : wk_error_no_memory();
}

wk_error *wk_config_put_text(wk_config *config, void *message, const char *field, const char *text)
{
    wk_value value = {.text = wk_arena_text(&config->arena, wk_str_of(text))};
    return value.text ? wk_config_put(config, message, field, value) : wk_error_no_memory();
}

wk_error *wk_config_put_message(wk_config *config, void *message, const char *field,
                                wk_message **out)
{
    wk_message *added = wk_message_new(&config->arena, field_of(message, field)->descriptor);
    if (!added)
        return wk_error_no_memory();
    if (out)
        *out = added;
    return wk_config_put(config, message, field, (wk_value){.message = added});
}

wk_error *wk_config_fault(const wk_config *config, const void *message, const char *field,
                          const char *format, ...)
{
    wk_buf cause = {0};
    va_list args;
    va_start(args, format);
    wk_buf_vaddf(&cause, format, args);
    va_end(args);

    wk_buf text = {0};
    wk_add_harmless(wk_buf_str(&cause), &text);
    text.failed |= cause.failed;
    wk_buf_fini(&cause);

    uint32_t place = field ? wk_message_place(message, field_of(message, field)) : 0;
    if (!place)
        place = wk_message_place(message, NULL);
    if (place) {
        wk_buf_add_text(&text, WK_POSITION_OPENING);
        wk_source_add_position(&config->source, place - 1, &text);
        wk_buf_add_char(&text, ')');
        wk_source_add_excerpt(&config->source, place - 1, &text);
    }
    return wk_error_from_buf(WK_INVALID_ARG, &text);
}
