/* backend_device.c: the memory that a backend may ask for, and the devices of an instance. */
#include "api/api.h"

#include "model/instance.h"

/* It has no state, so any address that is not NULL will do. */
TRITONSERVER_Error *TRITONBACKEND_BackendMemoryManager(TRITONBACKEND_Backend *backend,
                                                       TRITONBACKEND_MemoryManager **manager)
{
    *manager = (TRITONBACKEND_MemoryManager *)backend;
    return NULL;
}

/* Backends take UNSUPPORTED as the sign to try the next kind of memory. */
static wk_error *check_memory(TRITONSERVER_MemoryType type)
{
    if (type == TRITONSERVER_MEMORY_CPU)
        return NULL;
    return wk_errorf(WK_UNSUPPORTED, "whelk has no %s memory, as it does not use GPUs: ask for CPU",
                     TRITONSERVER_MemoryTypeString(type));
}

TRITONSERVER_Error *TRITONBACKEND_MemoryManagerAllocate(TRITONBACKEND_MemoryManager *manager,
                                                        void **buffer,
                                                        TRITONSERVER_MemoryType memory_type,
                                                        int64_t memory_type_id, uint64_t byte_size)
{
    (void)manager, (void)memory_type_id;
    *buffer = NULL;
    API_TRY(check_memory(memory_type));
    *buffer = malloc(WK_MAX(byte_size, 1));
    if (*buffer)
        return NULL;
    return API_ERROR(WK_UNAVAILABLE, "out of memory for a backend's %llu bytes",
                     (unsigned long long)byte_size);
}

TRITONSERVER_Error *TRITONBACKEND_MemoryManagerFree(TRITONBACKEND_MemoryManager *manager,
                                                    void *buffer,
                                                    TRITONSERVER_MemoryType memory_type,
                                                    int64_t memory_type_id)
{
    (void)manager, (void)memory_type_id;
    API_TRY(check_memory(memory_type));
    free(buffer);
    return NULL;
}

TRITONSERVER_Error *TRITONBACKEND_ModelInstanceProfileCount(TRITONBACKEND_ModelInstance *instance,
                                                            uint32_t *count)
{
    *count = (uint32_t)instance->group->n_profile;
    return NULL;
}

TRITONSERVER_Error *TRITONBACKEND_ModelInstanceProfileName(TRITONBACKEND_ModelInstance *instance,
                                                           uint32_t index,
                                                           const char **profile_name)
{
    *profile_name = NULL;
    API_TRY(wk_api_check_index(index, instance->group->n_profile, "profiles"));
    *profile_name = instance->group->profile[index];
    return NULL;
}

TRITONSERVER_Error *
TRITONBACKEND_ModelInstanceSecondaryDeviceCount(TRITONBACKEND_ModelInstance *instance,
                                                uint32_t *count)
{
    *count = (uint32_t)instance->group->n_secondary_devices;
    return NULL;
}

TRITONSERVER_Error *
TRITONBACKEND_ModelInstanceSecondaryDeviceProperties(TRITONBACKEND_ModelInstance *instance,
                                                     uint32_t index, const char **kind, int64_t *id)
{
    API_TRY(wk_api_check_index(index, instance->group->n_secondary_devices, "secondary devices"));
    *kind = "KIND_NVDLA"; /* a config can name no other */
    *id = instance->group->secondary_devices[index]->device_id;
    return NULL;
}
