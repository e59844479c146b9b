/* copying.c: see copying.h. */
#include "repository/copying.h"

#include "base/clock.h"
#include "telemetry/log.h"

#include <unistd.h>

#define FRESH_NS (100 * WK_MS) /* files that changed this recently get a second look */
#define QUIET_NS WK_SECOND     /* left alone for this long, they count as whole */
#define LONGEST_COPY_NS (600 * WK_SECOND)

bool wk_await_copy(wk_server *server, const wk_location *location, wk_stamp *stamp)
{
    if (location->remote) /* its download has seen to that */
        return false;
    wk_stamp latest = wk_stamp_model(location);
    uint64_t age_ns = wk_unix_ns() - latest.newest_ns;
    if (latest.whole == stamp->whole && age_ns < FRESH_NS) {
        usleep((useconds_t)((FRESH_NS - age_ns) / WK_US));
        latest = wk_stamp_model(location);
    }
    if (latest.whole == stamp->whole)
        return false;
    WK_LOG_WARNING("the files of '" WK_ID "' are still changing: it is tried again once they rest",
                   WK_ID_ARG(location));
    uint64_t start_ns = wk_now_ns();
    for (uint64_t changed_ns = start_ns; wk_now_ns() - changed_ns < QUIET_NS;) {
        if (!wk_server_may_load(server) || wk_now_ns() - start_ns > LONGEST_COPY_NS)
            return false;
        usleep(FRESH_NS / WK_US);
        *stamp = latest;
        latest = wk_stamp_model(location);
        if (latest.whole != stamp->whole)
            changed_ns = wk_now_ns();
    }
    return true;
}
