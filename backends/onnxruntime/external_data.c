/* external_data.c: see external_data.h. The field numbers are those of onnx.proto. */
#include "onnxruntime/external_data.h"

#include "base/file.h"
#include "base/proto_wire.h"

enum {
    MODEL_GRAPH = 7,
    GRAPH_INITIALIZER = 5,
    TENSOR_EXTERNAL_DATA = 13,
    TENSOR_DATA_LOCATION = 14,
    ENTRY_KEY = 1,
    ENTRY_VALUE = 2,
    LOCATION_EXTERNAL = 1,
};

struct wk_onnx_file {
    wk_onnx_file *next;
    const char *name;
    wk_buf content;
};

/* The last field with this tag, or a zeroed one. */
static wk_proto_field field_of(wk_str message, uint32_t tag)
{
    wk_proto_field found = {0};
    wk_proto_reader reader = {.rest = message};
    for (wk_proto_field field; wk_proto_next(&reader, &field);)
        if (field.tag == tag)
            found = field;
    return found;
}

/* Empty for a tensor that has its data inside. */
static wk_str file_of(wk_str tensor)
{
    if (field_of(tensor, WK_PROTO_VARINT(TENSOR_DATA_LOCATION)).value != LOCATION_EXTERNAL)
        return WK_STR("");
    wk_proto_reader reader = {.rest = tensor};
    for (wk_proto_field entry; wk_proto_next(&reader, &entry);)
        if (entry.tag == WK_PROTO_BYTES(TENSOR_EXTERNAL_DATA) &&
            wk_str_eq(field_of(entry.bytes, WK_PROTO_BYTES(ENTRY_KEY)).bytes, WK_STR("location")))
            return field_of(entry.bytes, WK_PROTO_BYTES(ENTRY_VALUE)).bytes;
    return WK_STR("");
}

static wk_error *read_once(wk_onnx_external_data *data, const char *model_path, wk_str name)
{
    for (const wk_onnx_file *at = data->files; at; at = at->next)
        if (wk_str_eq(wk_str_of(at->name), name))
            return NULL;
    wk_onnx_file *file = wk_arena_alloc(&data->arena, sizeof *file);
    const char *text = wk_arena_text(&data->arena, name);
    const char *slash = strrchr(model_path, '/');
    const char *path =
        text ? wk_arena_textf(&data->arena, "%.*s%s", slash ? (int)(slash + 1 - model_path) : 0,
                              model_path, text)
             : NULL;
    if (!file || !path)
        return wk_error_no_memory();
    if (*text == '/' || wk_path_climbs_out(text))
        return wk_errorf(WK_INVALID_ARG, "the model's external data '%s' lies outside its folder",
                         text);
    *file = (wk_onnx_file){.next = data->files, .name = text};
    data->files = file;
    return wk_error_wrap(wk_file_read(path, SIZE_MAX / 2, &file->content),
                         "the model's external data");
}

wk_error *wk_onnx_external_data_supply(wk_onnx_external_data *data, const wk_ort_engine *engine,
                                       wk_str model, const char *path, OrtSessionOptions *options)
{
    wk_proto_reader graph = {.rest = field_of(model, WK_PROTO_BYTES(MODEL_GRAPH)).bytes};
    for (wk_proto_field field; wk_proto_next(&graph, &field);) {
        wk_str name =
            field.tag == WK_PROTO_BYTES(GRAPH_INITIALIZER) ? file_of(field.bytes) : WK_STR("");
        if (name.len && !engine->api.AddExternalInitializersFromFilesInMemory) {
            WK_HOST_LOG(WARN,
                        "%s maps the external data of '%s': do not write over it while it is "
                        "served. From 1.%d on it is copied",
                        engine->name, path, WK_ORT_NEWEST_API);
            return NULL;
        }
        if (name.len)
            WK_TRY(read_once(data, path, name));
    }
    for (wk_onnx_file *file = data->files; file; file = file->next)
        WK_TRY(WK_ORT(engine, AddExternalInitializersFromFilesInMemory(options, &file->name,
                                                                       &file->content.ptr,
                                                                       &file->content.len, 1)));
    return NULL;
}

void wk_onnx_external_data_fini(wk_onnx_external_data *data)
{
    for (wk_onnx_file *file = data->files; file; file = file->next)
        wk_buf_fini(&file->content);
    wk_arena_fini(&data->arena);
}
