/* values.c: versions, names of enumerators, errors, messages and the log. */
#include "api/api.h"

#include "model/parameter.h"

#include "base/tensor.h"
#include "telemetry/log.h"

_Static_assert((int)WK_TYPE_BF16 == (int)TRITONSERVER_TYPE_BF16, "data types convert by a cast");
_Static_assert((int)WK_CANCELLED == (int)TRITONSERVER_ERROR_CANCELLED, "codes convert by a cast");

#define NAME_OF(names, value) ((size_t)(value) < WK_COUNT_OF(names) ? (names)[value] : "<invalid>")

const char *WHELK_Version(void)
{
    return WHELK_VERSION;
}

TRITONSERVER_Error *TRITONSERVER_ApiVersion(uint32_t *major, uint32_t *minor)
{
    *major = TRITONSERVER_API_VERSION_MAJOR;
    *minor = TRITONSERVER_API_VERSION_MINOR;
    return NULL;
}

TRITONSERVER_Error *TRITONBACKEND_ApiVersion(uint32_t *major, uint32_t *minor)
{
    *major = TRITONBACKEND_API_VERSION_MAJOR;
    *minor = TRITONBACKEND_API_VERSION_MINOR;
    return NULL;
}

const char *TRITONSERVER_DataTypeString(TRITONSERVER_DataType datatype)
{
    return wk_type_name((wk_type)datatype);
}

TRITONSERVER_DataType TRITONSERVER_StringToDataType(const char *dtype)
{
    return (TRITONSERVER_DataType)wk_type_from_name(wk_str_of(dtype));
}

uint32_t TRITONSERVER_DataTypeByteSize(TRITONSERVER_DataType datatype)
{
    return wk_type_size((wk_type)datatype);
}

const char *TRITONSERVER_MemoryTypeString(TRITONSERVER_MemoryType memtype)
{
    return wk_memory_type_name(memtype);
}

const char *TRITONSERVER_InstanceGroupKindString(TRITONSERVER_InstanceGroupKind kind)
{
    static const char *const names[] = {"AUTO", "CPU", "GPU", "MODEL"};
    return NAME_OF(names, kind);
}

const char *TRITONSERVER_ParameterTypeString(TRITONSERVER_ParameterType paramtype)
{
    static const char *const names[] = {"STRING", "INT", "BOOL", "DOUBLE", "BYTES"};
    return NAME_OF(names, paramtype);
}

TRITONSERVER_Error *TRITONSERVER_ErrorNew(TRITONSERVER_Error_Code code, const char *msg)
{
    return API_ERROR((wk_code)code, "%s", msg ? msg : "");
}

void TRITONSERVER_ErrorDelete(TRITONSERVER_Error *error)
{
    wk_error_free(wk_error_in(error));
}

TRITONSERVER_Error_Code TRITONSERVER_ErrorCode(TRITONSERVER_Error *error)
{
    return (TRITONSERVER_Error_Code)wk_error_in(error)->code;
}

const char *TRITONSERVER_ErrorCodeString(TRITONSERVER_Error *error)
{
    return wk_code_name(wk_error_in(error)->code);
}

const char *TRITONSERVER_ErrorMessage(TRITONSERVER_Error *error)
{
    return wk_error_in(error)->message;
}

TRITONSERVER_Error *TRITONSERVER_MessageNewFromSerializedJson(TRITONSERVER_Message **message,
                                                              const char *base, size_t byte_size)
{
    wk_buf text = {0};
    wk_buf_add(&text, base, byte_size);
    return wk_api_document(NULL, &text, message);
}

TRITONSERVER_Error *TRITONSERVER_MessageDelete(TRITONSERVER_Message *message)
{
    wk_document_free(message);
    return NULL;
}

TRITONSERVER_Error *TRITONSERVER_MessageSerializeToJson(TRITONSERVER_Message *message,
                                                        const char **base, size_t *byte_size)
{
    *base = message->text;
    *byte_size = message->size;
    return NULL;
}

bool TRITONSERVER_LogIsEnabled(TRITONSERVER_LogLevel level)
{
    return wk_log_is_enabled(level);
}

TRITONSERVER_Error *TRITONSERVER_LogMessage(TRITONSERVER_LogLevel level, const char *filename,
                                            int line, const char *msg)
{
    if ((unsigned)level > TRITONSERVER_LOG_VERBOSE)
        return API_ERROR(WK_INVALID_ARG, "unknown logging level '%d'", (int)level);
    wk_log_write(level, filename, line, msg);
    return NULL;
}

TRITONSERVER_Parameter *TRITONSERVER_ParameterNew(const char *name, TRITONSERVER_ParameterType type,
                                                  const void *value)
{
    return type == TRITONSERVER_PARAMETER_BYTES ? NULL : wk_parameter_new(name, type, value, 0);
}

TRITONSERVER_Parameter *TRITONSERVER_ParameterBytesNew(const char *name, const void *byte_ptr,
                                                       uint64_t size)
{
    return wk_parameter_new(name, TRITONSERVER_PARAMETER_BYTES, byte_ptr, size);
}

void TRITONSERVER_ParameterDelete(TRITONSERVER_Parameter *parameter)
{
    free(parameter);
}
