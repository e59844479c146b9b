/* spares.h: heap memory for tensors that last one request or one batch. The heap gives large blocks
 * back to the system, so each use would fault their pages in again. These are kept until they have
 * lain idle for two seconds. Thread: any. */
#pragma once

#include "model/alarm.h"

/* As malloc and free, and they may be mixed with those. */
void *wk_spare_take(size_t size);
void wk_spare_give(void *memory);

/* Frees all that is kept. */
void wk_spares_trim(void);

/* Nothing is kept unless alarms tend it. Of several servers the first does, until it leaves. */
void wk_spares_tend(wk_alarms *alarms);
void wk_spares_leave(wk_alarms *alarms);
