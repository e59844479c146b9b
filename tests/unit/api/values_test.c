/* values_test.c: versions, names, and the small objects that need no server. */
#include "embed.h"

#include "triton/core/tritoncache.h"

#include <stdio.h>

static void the_four_apis_have_tritons_versions(void **state)
{
    (void)state;
    uint32_t major, minor;
    must(TRITONSERVER_ApiVersion(&major, &minor));
    assert_true(major == 1 && minor == 34);
    must(TRITONBACKEND_ApiVersion(&major, &minor));
    assert_true(major == 1 && minor == 19);
    must(TRITONREPOAGENT_ApiVersion(&major, &minor));
    assert_true(major == 0 && minor == 1);
    major = minor = 9;
    must(TRITONCACHE_ApiVersion(&major, &minor));
    assert_true(major == 0 && minor == 1);
}

static void data_types_have_names_and_sizes(void **state)
{
    (void)state;
    static const struct {
        const char *name;
        uint32_t size;
    } types[] = {{"<invalid>", 0}, {"BOOL", 1}, {"UINT8", 1}, {"UINT16", 2}, {"UINT32", 4},
                 {"UINT64", 8},    {"INT8", 1}, {"INT16", 2}, {"INT32", 4},  {"INT64", 8},
                 {"FP16", 2},      {"FP32", 4}, {"FP64", 8},  {"BYTES", 0},  {"BF16", 2}};
    for (TRITONSERVER_DataType type = 0; type < WK_COUNT_OF(types); type++) {
        assert_string_equal(TRITONSERVER_DataTypeString(type), types[type].name);
        assert_int_equal(TRITONSERVER_StringToDataType(types[type].name), type);
        assert_int_equal(TRITONSERVER_DataTypeByteSize(type), types[type].size);
    }
    assert_string_equal(TRITONSERVER_DataTypeString(15), "<invalid>");
    assert_int_equal(TRITONSERVER_DataTypeByteSize(15), 0);
    assert_int_equal(TRITONSERVER_StringToDataType("FP3"), TRITONSERVER_TYPE_INVALID);
}

#define assert_names(function, ...)                                                                \
    do {                                                                                           \
        const char *names_[] = {__VA_ARGS__};                                                      \
        for (unsigned value = 0; value < WK_COUNT_OF(names_); value++)                             \
            assert_string_equal(function, names_[value]);                                          \
    } while (0)

static void enumerators_have_names(void **state)
{
    (void)state;
    const char *none = "<unknown>";
    assert_names(TRITONSERVER_MemoryTypeString(value), "CPU", "CPU_PINNED", "GPU", "<invalid>");
    assert_names(TRITONSERVER_InstanceGroupKindString(value), "AUTO", "CPU", "GPU", "MODEL",
                 "<invalid>");
    assert_names(TRITONSERVER_ParameterTypeString(value), "STRING", "INT", "BOOL", "DOUBLE",
                 "BYTES", "<invalid>");
    assert_names(TRITONSERVER_InferenceTraceLevelString(value), "DISABLED", "MIN", "MAX", none,
                 "TIMESTAMPS", none, none, none, "TENSORS", none);
}

static void an_error_keeps_its_code_and_a_copy_of_its_message(void **state)
{
    (void)state;
    static const char *const names[] = {"Unknown",          "Internal",    "Not found",
                                        "Invalid argument", "Unavailable", "Unsupported",
                                        "Already exists",   "Cancelled"};
    for (TRITONSERVER_Error_Code code = 0; code < WK_COUNT_OF(names); code++) {
        char text[] = "100%s";
        TRITONSERVER_Error *err = TRITONSERVER_ErrorNew(code, text);
        text[0] = '2';
        assert_int_equal(TRITONSERVER_ErrorCode(err), code);
        assert_string_equal(TRITONSERVER_ErrorCodeString(err), names[code]);
        assert_string_equal(TRITONSERVER_ErrorMessage(err), "100%s");
        TRITONSERVER_ErrorDelete(err);
    }
}

static void a_message_is_a_copy_that_ends_in_nul(void **state)
{
    (void)state;
    char json[] = "{\"a\":1} and more";
    TRITONSERVER_Message *message;
    const char *text;
    size_t size;
    must(TRITONSERVER_MessageNewFromSerializedJson(&message, json, 7));
    json[2] = 'b';
    must(TRITONSERVER_MessageSerializeToJson(message, &text, &size));
    assert_int_equal(size, 7);
    assert_string_equal(text, "{\"a\":1}");
    must(TRITONSERVER_MessageDelete(message));
}

static void buffer_attributes_keep_what_is_set(void **state)
{
    (void)state;
    TRITONSERVER_BufferAttributes *attributes;
    TRITONSERVER_MemoryType type;
    int64_t id;
    size_t size;
    void *handle;
    char ipc[64] = "handle";
    must(TRITONSERVER_BufferAttributesNew(&attributes));
    must(TRITONSERVER_BufferAttributesCudaIpcHandle(attributes, &handle));
    assert_null(handle);
    must(TRITONSERVER_BufferAttributesSetMemoryType(attributes, TRITONSERVER_MEMORY_GPU));
    must(TRITONSERVER_BufferAttributesSetMemoryTypeId(attributes, 3));
    must(TRITONSERVER_BufferAttributesSetByteSize(attributes, 40));
    must(TRITONSERVER_BufferAttributesSetCudaIpcHandle(attributes, ipc));
    must(TRITONSERVER_BufferAttributesMemoryType(attributes, &type));
    must(TRITONSERVER_BufferAttributesMemoryTypeId(attributes, &id));
    must(TRITONSERVER_BufferAttributesByteSize(attributes, &size));
    must(TRITONSERVER_BufferAttributesCudaIpcHandle(attributes, &handle));
    assert_true(type == TRITONSERVER_MEMORY_GPU && id == 3 && size == 40);
    assert_memory_equal(handle, ipc, sizeof ipc);
    must(TRITONSERVER_BufferAttributesDelete(attributes));
}

static void say(TRITONSERVER_LogLevel level, const char *message)
{
    must(TRITONSERVER_LogMessage(level, "folder/mine.c", 7, message));
}

static void each_level_of_the_log_has_a_switch(void **state)
{
    (void)state;
    for (int on = 0; on < 2; on++) {
        capture_log();
        must(TRITONSERVER_ServerOptionsSetLogInfo(NULL, on));
        must(TRITONSERVER_ServerOptionsSetLogWarn(NULL, !on));
        must(TRITONSERVER_ServerOptionsSetLogError(NULL, on));
        must(TRITONSERVER_ServerOptionsSetLogVerbose(NULL, !on));
        for (TRITONSERVER_LogLevel level = 0; level <= TRITONSERVER_LOG_VERBOSE; level++) {
            char line[32];
            snprintf(line, sizeof line, "%c mine.c:7 100%%s\n", "IWEV"[level]);
            say(level, "100%s");
            assert_int_equal(has_logged(line), level % 2 != (unsigned)on);
            assert_int_equal(TRITONSERVER_LogIsEnabled(level), has_logged(line));
        }
    }
    assert_api_error(TRITONSERVER_LogMessage(4, "", 0, ""), WK_INVALID_ARG, "level '4'");
}

static void the_log_goes_to_its_file_in_its_format_unless_a_callback_takes_it(void **state)
{
    (void)state;
    char *path = wk_strf("%s/log", scratch_folder());
    assert_api_error(TRITONSERVER_ServerOptionsSetLogFile(NULL, scratch_folder()), WK_INTERNAL,
                     "Failed to open log file");
    must(TRITONSERVER_ServerOptionsSetLogError(NULL, true));
    must(TRITONSERVER_ServerOptionsSetLogFile(NULL, path));
    capture_log();
    say(TRITONSERVER_LOG_ERROR, "taken");
    must(TRITONSERVER_ServerOptionsSetLogCallback(NULL, NULL, NULL));
    say(TRITONSERVER_LOG_ERROR, "first");
    must(TRITONSERVER_ServerOptionsSetLogFormat(NULL, TRITONSERVER_LOG_ISO8601));
    say(TRITONSERVER_LOG_ERROR, "second");
    must(TRITONSERVER_ServerOptionsSetLogFile(NULL, ""));

    FILE *file = fopen(path, "re");
    char line[128];
    assert_true(fgets(line, sizeof line, file) && line[0] == 'E');
    assert_non_null(strstr(line, " mine.c:7] \"first\"\n"));
    assert_true(fgets(line, sizeof line, file) && strncmp(line + 19, "Z E ", 4) == 0);
    assert_null(fgets(line, sizeof line, file));
    assert_true(has_logged("taken") && !has_logged("first"));
    fclose(file);
    free(path);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_four_apis_have_tritons_versions),
        cmocka_unit_test(data_types_have_names_and_sizes),
        cmocka_unit_test(enumerators_have_names),
        cmocka_unit_test(an_error_keeps_its_code_and_a_copy_of_its_message),
        cmocka_unit_test(a_message_is_a_copy_that_ends_in_nul),
        cmocka_unit_test(buffer_attributes_keep_what_is_set),
        cmocka_unit_test(each_level_of_the_log_has_a_switch),
        cmocka_unit_test(the_log_goes_to_its_file_in_its_format_unless_a_callback_takes_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
