/* backend_device.c: the memory that a backend may ask for, and the devices of an instance. */
#include "api/api.h"

#include "model/blocks.h"
#include "model/instance.h"
#include "model/model.h"
#include "model/spares.h"

/* It has no state, so any address that is not NULL will do. */
TRITONSERVER_Error *TRITONBACKEND_BackendMemoryManager(TRITONBACKEND_Backend *backend,
                                                       TRITONBACKEND_MemoryManager **manager)
{
    *manager = (TRITONBACKEND_MemoryManager *)backend;
    return NULL;
}

static wk_error *check_type(TRITONSERVER_MemoryType type)
{
    if (type == TRITONSERVER_MEMORY_CPU_PINNED || type == TRITONSERVER_MEMORY_GPU)
        return NULL;
    return wk_errorf(WK_INVALID_ARG, "%d is not a memory type", (int)type);
}

/* Backends take UNSUPPORTED and UNAVAILABLE as the sign to try the next kind of memory. */
static wk_error *take_pooled(wk_memory wanted, void **out)
{
    WK_TRY(check_type(wanted.type));
    wanted.type_id = wk_memory_is_on_gpu(wanted) ? wanted.type_id : 0;
    wk_block *block;
    wk_error *err = wk_block_take(wanted, &block);
    if (err)
        return wk_error_wrap(err, "no %s memory", wk_memory_type_name(wanted.type));
    *out = block->data;
    return NULL;
}

TRITONSERVER_Error *TRITONBACKEND_MemoryManagerAllocate(TRITONBACKEND_MemoryManager *manager,
                                                        void **buffer,
                                                        TRITONSERVER_MemoryType memory_type,
                                                        int64_t memory_type_id, uint64_t byte_size)
{
    (void)manager;
    *buffer = NULL;
    if (memory_type != TRITONSERVER_MEMORY_CPU)
        return wk_error_out(take_pooled(
            (wk_memory){.size = byte_size, .type = memory_type, .type_id = memory_type_id},
            buffer));
    *buffer = wk_spare_take(WK_MAX(byte_size, 1));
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
    (void)manager;
    if (memory_type == TRITONSERVER_MEMORY_CPU) {
        wk_spare_give(buffer);
        return NULL;
    }
    API_TRY(check_type(memory_type));
    API_TRY(wk_gpu_check(memory_type == TRITONSERVER_MEMORY_GPU ? memory_type_id : 0));
    wk_block *block = buffer ? wk_block_find(buffer, memory_type, memory_type_id) : NULL;
    if (buffer && !block)
        return API_ERROR(WK_INVALID_ARG, "%p is not %s memory that the manager has handed out",
                         buffer, wk_memory_type_name(memory_type));
    wk_block_give_back(block);
    return NULL;
}

static wk_error *check_initializing(const wk_model *model, const char *call)
{
    if (!model->inputs.items)
        return NULL;
    return wk_errorf(WK_UNAVAILABLE, "%s can be called only in TRITONBACKEND_ModelInitialize",
                     call);
}

TRITONSERVER_Error *WHELK_ModelLetServerMoveTensors(TRITONBACKEND_Model *model)
{
    API_TRY(check_initializing(model, "WHELK_ModelLetServerMoveTensors"));
    model->moves_tensors = true;
    return NULL;
}

TRITONSERVER_Error *WHELK_ModelDeclineGpus(TRITONBACKEND_Model *model, const char *reason)
{
    API_TRY(check_initializing(model, "WHELK_ModelDeclineGpus"));
    return wk_error_out(wk_model_decline_gpus(model, reason));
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
