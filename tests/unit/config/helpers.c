/* helpers.c: see helpers.h. */
#include "helpers.h"

wk_config *parsed(const char *text)
{
    wk_config *config;
    assert_ok(wk_config_parse_text("config.pbtxt", wk_str_of(text), &config));
    return config;
}

wk_error *complete(wk_config *config)
{
    bool moved_to_cpu;
    WK_TRY(wk_config_choose_backend(config, "m", NULL));
    WK_TRY(wk_config_apply_defaults(config));
    WK_TRY(wk_config_validate(config));
    WK_TRY(wk_config_fill_instance_groups(config, &(wk_placement){0}, &moved_to_cpu));
    return wk_config_validate_tensors(config);
}

void assert_json_has(const wk_config *config, const char *part)
{
    wk_buf json = {0};
    wk_config_write_json(config, &json);
    if (!strstr(wk_buf_text(&json), part))
        fail_msg("expected %s in %s", part, wk_buf_text(&json));
    wk_buf_fini(&json);
}

typedef struct {
    ProtobufCMessage base;
    ProtobufCMessage *child;
} nested;

static void init_nested(ProtobufCMessage *message)
{
    *(nested *)message = (nested){.base.descriptor = &nested_type};
}

static const ProtobufCFieldDescriptor child_field = {.name = "child",
                                                     .id = 1,
                                                     .label = PROTOBUF_C_LABEL_NONE,
                                                     .type = PROTOBUF_C_TYPE_MESSAGE,
                                                     .offset = offsetof(nested, child),
                                                     .descriptor = &nested_type};

const ProtobufCMessageDescriptor nested_type = {.magic = PROTOBUF_C__MESSAGE_DESCRIPTOR_MAGIC,
                                                .name = "Nested",
                                                .sizeof_message = sizeof(nested),
                                                .n_fields = 1,
                                                .fields = &child_field,
                                                .message_init = init_nested};
