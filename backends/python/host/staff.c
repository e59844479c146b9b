/* staff.c: see staff.h. */
#include "python/host/staff.h"

#include <stdatomic.h>

void wk_py_staff_init(wk_py_staff *staff)
{
    wk_py_crew_init(&staff->crew);
}

void wk_py_staff_fini(wk_py_staff *staff)
{
    wk_py_worker_free(staff->spare);
    wk_py_crew_fini(&staff->crew);
    wk_py_program_fini(&staff->program);
}

wk_error *wk_py_staff_start(wk_py_staff *staff, wk_py_worker **out)
{
    WK_TRY(wk_py_worker_new(&staff->program, out));
    staff->spare = *out;
    return NULL;
}

wk_error *wk_py_staff_add_instance(wk_py_staff *staff, TRITONBACKEND_ModelInstance *instance,
                                   bool has_sequences, wk_py_supervisor **out)
{
    wk_py_worker *spare = atomic_exchange(&staff->spare, NULL);
    WK_TRY(wk_py_supervisor_new(&staff->program, instance, spare, out));
    if (!has_sequences)
        wk_py_supervisor_join(*out, &staff->crew);
    return NULL;
}
