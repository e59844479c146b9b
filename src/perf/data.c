/* data.c: see data.h. JSON files are read in data_json.c. */
#include "perf/data.h"

#include "base/file.h"
#include "perf/random.h"

#include <inttypes.h>

wk_client_tensor *wk_perf_data_add_step(wk_perf_data *data, bool starts_stream)
{
    wk_perf_step *steps = wk_arena_make_room(data->arena, data->steps, sizeof *steps,
                                             data->step_count, &data->step_capacity);
    wk_client_tensor *tensors = wk_arena_array(data->arena, data->config->n_input, sizeof *tensors);
    if (!steps || !tensors)
        return NULL;
    data->steps = steps;
    steps[data->step_count] = (wk_perf_step){tensors, starts_stream || data->step_count == 0};
    data->step_count++;
    return tensors;
}

wk_error *wk_perf_data_find_input(const wk_perf_data *data, wk_str name, size_t *out)
{
    const Inference__ModelConfig *config = data->config;
    for (*out = 0; *out < config->n_input; ++*out)
        if (wk_str_eq(name, wk_str_of(config->input[*out]->name)))
            return NULL;
    wk_error *err =
        wk_errorf(WK_INVALID_ARG, "the model has no input '%.*s'; it has", WK_STR_ARG(name));
    for (size_t i = 0; i < config->n_input; i++)
        err = wk_error_append(err, "%s '%s'", i ? "," : "", config->input[i]->name);
    return config->n_input ? err : wk_error_append(err, " none");
}

static wk_error *check_shape(const wk_perf_data *data, const Inference__ModelInput *input,
                             const int64_t *dims, size_t rank)
{
    bool fits = rank == input->n_dims;
    for (size_t i = 0; fits && i < rank; i++)
        fits = input->dims[i] < 0 || input->dims[i] == dims[i];
    if (fits)
        return NULL;
    return wk_errorf(WK_INVALID_ARG, "input '%s' expects shape %s%s, got %s", input->name,
                     wk_shape_text(input->dims, input->n_dims).text,
                     data->config->max_batch_size ? " without the batch dimension" : "",
                     wk_shape_text(dims, rank).text);
}

static void take_default_shape(const wk_perf_data *data, const Inference__ModelInput *input,
                               wk_client_tensor *tensor)
{
    tensor->dims = input->dims;
    tensor->rank = input->n_dims;
    for (size_t i = 0; i < data->settings->shape_count; i++) {
        const wk_perf_shape *shape = &data->settings->shapes[i];
        if (strcmp(shape->name, input->name) == 0) {
            tensor->dims = shape->dims;
            tensor->rank = shape->rank;
        }
    }
}

static bool is_variable(const wk_client_tensor *tensor)
{
    for (size_t i = 0; i < tensor->rank; i++)
        if (tensor->dims[i] < 0)
            return true;
    return false;
}

static wk_error *needs_shape(const wk_client_tensor *tensor)
{
    wk_error *err =
        wk_errorf(WK_INVALID_ARG,
                  "input '%s' has the variable shape %s; give the one to send, as in --shape %s:",
                  tensor->name, wk_shape_text(tensor->dims, tensor->rank).text, tensor->name);
    for (size_t i = 0; i < tensor->rank; i++)
        err = wk_error_append(err, "%s%" PRId64, i ? "," : "",
                              tensor->dims[i] < 0 ? 16 : tensor->dims[i]);
    return err;
}

static wk_error *too_large(const wk_client_tensor *tensor)
{
    return wk_errorf(WK_INVALID_ARG, "input '%s' of shape %s would take over %zu bytes",
                     tensor->name, wk_shape_text(tensor->dims, tensor->rank).text,
                     WK_PERF_MAX_TENSOR_SIZE);
}

wk_error *wk_perf_data_describe(const wk_perf_data *data, size_t input, wk_client_tensor *tensor,
                                uint64_t *elements)
{
    const Inference__ModelInput *declared = data->config->input[input];
    *elements = 0;
    tensor->name = declared->name;
    tensor->type = (wk_type)declared->data_type;
    if (tensor->type != WK_TYPE_BYTES && !wk_type_size(tensor->type))
        return wk_errorf(WK_UNSUPPORTED, "input '%s' has an unknown data type", tensor->name);
    if (!tensor->dims)
        take_default_shape(data, declared, tensor);
    WK_TRY(check_shape(data, declared, tensor->dims, tensor->rank));
    if (is_variable(tensor))
        return needs_shape(tensor);
    size_t least = tensor->type == WK_TYPE_BYTES ? sizeof(uint32_t) : wk_type_size(tensor->type);
    if (!wk_shape_elements(tensor->dims, tensor->rank, elements) ||
        *elements > WK_PERF_MAX_TENSOR_SIZE / least)
        return too_large(tensor);
    return NULL;
}

wk_error *wk_perf_data_check(const wk_client_tensor *tensor, uint64_t elements)
{
    bool strings = tensor->type == WK_TYPE_BYTES;
    uint64_t expected = strings ? elements : elements * wk_type_size(tensor->type);
    uint64_t found = strings ? 0 : tensor->data.len;
    wk_str rest = strings ? tensor->data : WK_STR("");
    for (wk_str element; wk_bytes_next(&rest, &element);)
        found++;
    if (rest.len)
        return wk_errorf(WK_INVALID_ARG,
                         "input '%s': each string must follow its length, as 4 bytes",
                         tensor->name);
    if (found != expected)
        return wk_errorf(WK_INVALID_ARG,
                         "input '%s' of shape %s needs %" PRIu64 " %s, but the data has %" PRIu64,
                         tensor->name, wk_shape_text(tensor->dims, tensor->rank).text, expected,
                         strings ? "strings" : "bytes", found);
    return NULL;
}

/* ---- Made up ---- */

/* Random bits would be NaNs, denormals and wild indices, which models refuse or are slow at. */
static uint64_t random_element(wk_type type, uint64_t *random)
{
    union {
        uint64_t bits;
        float fp32;
        double fp64;
    } value = {wk_random_next(random)};
    switch (type) {
    case WK_TYPE_BOOL:
        return value.bits & 1;
    case WK_TYPE_UINT8:
    case WK_TYPE_INT8:
        return value.bits;
    case WK_TYPE_FP16:
        return 0x2c00 + (value.bits & 0xfff); /* from 1/16 to 1 */
    case WK_TYPE_FP64:
        value.fp64 = wk_random_unit(random);
        return value.bits;
    case WK_TYPE_FP32:
    case WK_TYPE_BF16:
        value.fp32 = (float)(value.bits >> 40) * 0x1p-24F;
        return type == WK_TYPE_BF16 ? value.bits >> 16 : value.bits;
    default:
        return value.bits % 100;
    }
}

static void make_string(const wk_perf_settings *settings, uint32_t length, uint64_t *random,
                        char *out)
{
    static const char letters[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789";
    memcpy(out, &length, sizeof length);
    out += sizeof length;
    if (settings->string_data)
        memcpy(out, settings->string_data, length);
    for (size_t i = 0; !settings->string_data && i < length; i++)
        out[i] = letters[wk_random_next(random) % (sizeof letters - 1)];
}

static wk_error *make_tensor(const wk_perf_data *data, size_t input, wk_client_tensor *tensor)
{
    const wk_perf_settings *settings = data->settings;
    const Inference__ModelInput *declared = data->config->input[input];
    wk_client_tensor usual;
    take_default_shape(data, declared, &usual);
    if (declared->optional && is_variable(&usual))
        return NULL;
    if (declared->is_shape_tensor)
        return wk_errorf(WK_INVALID_ARG,
                         "input '%s' is a shape tensor, whose values cannot be made up; give them "
                         "with --input-data",
                         declared->name);
    uint64_t elements;
    WK_TRY(wk_perf_data_describe(data, input, tensor, &elements));
    bool strings = tensor->type == WK_TYPE_BYTES;
    uint32_t length =
        settings->string_data ? (uint32_t)strlen(settings->string_data) : settings->string_length;
    size_t size = strings ? sizeof length + length : wk_type_size(tensor->type);
    if (elements * size > WK_PERF_MAX_TENSOR_SIZE)
        return too_large(tensor);
    char *bytes = wk_arena_array(data->arena, elements, size);
    if (!bytes)
        return wk_error_no_memory();
    tensor->data = (wk_str){bytes, elements * size};
    uint64_t random = input;
    for (uint64_t i = 0; i < elements; i++) {
        if (strings)
            make_string(settings, length, &random, bytes + i * size);
        else if (!settings->zero_data)
            memcpy(bytes + i * size, &(uint64_t){random_element(tensor->type, &random)}, size);
    }
    return NULL;
}

/* ---- Files ---- */

static wk_error *keep_file(const wk_perf_data *data, wk_str file, wk_client_tensor *tensor)
{
    wk_buf strings = {0};
    while (tensor->type == WK_TYPE_BYTES && file.len) {
        wk_str line = wk_str_cut(&file, '\n');
        wk_buf_add(&strings, &(uint32_t){(uint32_t)line.len}, sizeof(uint32_t));
        wk_buf_add_str(&strings, line);
    }
    wk_str bytes = tensor->type == WK_TYPE_BYTES ? wk_buf_str(&strings) : file;
    tensor->data = (wk_str){wk_arena_copy(data->arena, bytes.ptr, bytes.len), bytes.len};
    bool failed = strings.failed || !tensor->data.ptr;
    wk_buf_fini(&strings);
    return failed ? wk_error_no_memory() : NULL;
}

static wk_error *read_tensor(const wk_perf_data *data, size_t input, wk_client_tensor *tensor)
{
    const Inference__ModelInput *declared = data->config->input[input];
    if (wk_path_climbs_out(declared->name))
        return wk_errorf(WK_INVALID_ARG, "input '%s' names a file outside the data's folder",
                         declared->name);
    char *path =
        wk_arena_textf(data->arena, "%s/%s", data->settings->data_paths[0], declared->name);
    if (!path)
        return wk_error_no_memory();
    if (declared->optional && wk_path_is_absent(path))
        return NULL;
    uint64_t elements;
    WK_TRY(wk_perf_data_describe(data, input, tensor, &elements));
    wk_buf file = {0};
    wk_error *err = wk_file_read(path, WK_PERF_MAX_TENSOR_SIZE, &file);
    if (!err)
        err = keep_file(data, wk_buf_str(&file), tensor);
    wk_buf_fini(&file);
    return err ? err : wk_error_wrap(wk_perf_data_check(tensor, elements), "'%s'", path);
}

static wk_error *read_json(wk_perf_data *data, const char *path)
{
    wk_buf text = {0};
    wk_error *err = wk_file_read(path, SIZE_MAX / 2, &text);
    if (!err)
        err = wk_error_wrap(wk_perf_data_parse_json(data, wk_buf_str(&text)), "'%s'", path);
    wk_buf_fini(&text);
    return err;
}

wk_error *wk_perf_data_read(wk_perf_data *data)
{
    const wk_perf_settings *settings = data->settings;
    for (size_t i = 0; i < settings->shape_count; i++) {
        const wk_perf_shape *shape = &settings->shapes[i];
        size_t input;
        wk_error *err = wk_perf_data_find_input(data, wk_str_of(shape->name), &input);
        if (!err)
            err = check_shape(data, data->config->input[input], shape->dims, shape->rank);
        WK_TRY(wk_error_wrap(err, "--shape"));
    }

    size_t paths = settings->data_path_count;
    data->from_json = paths > 1 || (paths && !wk_path_is_folder(settings->data_paths[0]));
    for (size_t i = 0; data->from_json && i < paths; i++) {
        if (wk_path_is_folder(settings->data_paths[i]))
            return wk_errorf(WK_INVALID_ARG, "the folder '%s' must be the only input data",
                             settings->data_paths[i]);
        WK_TRY(read_json(data, settings->data_paths[i]));
    }
    if (data->from_json)
        return NULL;
    wk_client_tensor *tensors = wk_perf_data_add_step(data, true);
    if (!tensors)
        return wk_error_no_memory();
    for (size_t i = 0; i < data->config->n_input; i++)
        WK_TRY(paths ? read_tensor(data, i, &tensors[i]) : make_tensor(data, i, &tensors[i]));
    return NULL;
}
