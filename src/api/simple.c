/* simple.c: the calls of whelk.h for a program that only wants answers. */
#include "api/api.h"

#include "base/file.h"
#include "model/transit.h"
#include "repository/simple_call.h"

TRITONSERVER_Error *WHELK_ServerOpen(TRITONSERVER_Server **server, const char *path)
{
    *server = NULL;
    wk_options *options;
    API_TRY(wk_options_new(&options));
    options->control_mode = TRITONSERVER_MODEL_CONTROL_NONE;
    options->auto_complete = true;
    TRITONSERVER_Error *err =
        (wk_path_is_folder(path) ? wk_path_is_saved_model(path) : wk_path_exists(path))
            ? WHELK_ServerOptionsAddModelFile(options, path)
            : TRITONSERVER_ServerOptionsSetModelRepositoryPath(options, path);
    if (!err)
        err = TRITONSERVER_ServerNew(server, options);
    wk_options_free(options);
    return err;
}

TRITONSERVER_Error *WHELK_Infer(TRITONSERVER_Server *server, const char *model_name,
                                int64_t model_version, const WHELK_Input *inputs,
                                size_t input_count, WHELK_Output *outputs, size_t output_count)
{
    return wk_error_out(wk_simple_call(server, model_name, model_version, inputs, input_count,
                                       outputs, output_count));
}

TRITONSERVER_Error *WHELK_MemoryCopy(void *to, TRITONSERVER_MemoryType to_type, int64_t to_id,
                                     const void *from, TRITONSERVER_MemoryType from_type,
                                     int64_t from_id, size_t byte_size)
{
    return wk_error_out(
        wk_memory_copy(to, (wk_memory){.type = to_type, .type_id = to_id}, from,
                       (wk_memory){.size = byte_size, .type = from_type, .type_id = from_id}));
}
