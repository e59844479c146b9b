/* alarm.h: a thread that calls functions at set times, to the microsecond. It sleeps until the
 * next one is due. Its lock is the last in every lock order, and no callback runs under it. */
#pragma once

#include "base/error.h"
#include "base/heap.h"

typedef struct wk_alarms wk_alarms;

/* Zero it and set `fire`. */
typedef struct wk_alarm {
    void (*fire)(struct wk_alarm *alarm); /* may free the alarm, or arm it again */
    wk_heap_node node;
} wk_alarm;

WK_NODISCARD wk_error *wk_alarms_new(const char *name, wk_alarms **out);

/* No alarm may be armed. Accepts NULL. */
void wk_alarms_free(wk_alarms *alarms);

/* Thread: any. The alarm fires once, at due_ns or at the earlier time that it is armed for. */
void wk_alarm_arm(wk_alarms *alarms, wk_alarm *alarm, uint64_t due_ns);

/* Thread: any but the alarms' own. Afterwards the alarm is neither armed nor firing. */
void wk_alarm_stop(wk_alarms *alarms, wk_alarm *alarm);
