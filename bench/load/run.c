/* run.c: starts calls and times them. Calls take turns among the exchanges. At the end those in
 * flight finish, and are checked too.
 *
 * A closed loop starts a call where one has finished. Its measure runs from the first completion
 * after the warm-up to the first one after its time, so that it holds a whole number of calls
 * however slow they are.
 *
 * An open loop starts calls by a timetable, on the connection that came free last. A call's latency
 * counts from its time in the table, so a stall of either side shows in every call that it delays.
 * Its measure holds the calls that were due in it. It never sleeps, since a timer would be late. */
#include "load.h"

#include "base/clock.h"

#include <errno.h>
#include <sys/epoll.h>
#include <unistd.h>

enum {
    MAX_EVENTS = 256,
    SILENCE_MS = 30000
};

typedef struct {
    connection *conn;
    call *call;
} slot;

typedef struct {
    const plan *plan;
    tally *tally;
    int poller;
    connection *connections;
    size_t opened;
    uint64_t started;
    size_t in_flight;
    uint64_t begin_ns, warm_ns, heard_ns;

    uint64_t first_ns, stop_ns; /* closed loop; 0 until they are known */

    slot *idle; /* open loop */
    size_t idle_count;
} load;

static void start_call(load *run, slot at, uint64_t start_ns)
{
    const exchange *next = &run->plan->exchanges[run->started++ % run->plan->exchange_count];
    *at.call = (call){.exchange = next, .start_ns = start_ns};
    run->in_flight++;
    run->plan->protocol->send(at.conn, at.call);
}

static void count_call(load *run, const call *finished, uint64_t now_ns)
{
    uint64_t latency_ns = now_ns - finished->start_ns;
    if (finished->was_refused) {
        run->tally->refused++;
        return;
    }
    run->tally->timely += latency_ns <= run->plan->goal_us * WK_US;
    wk_buf_add(&run->tally->latencies_ns, &latency_ns, sizeof latency_ns);
}

static bool wants_another(const load *run, uint64_t now_ns)
{
    return run->plan->calls ? run->started < run->plan->calls
                            : !run->stop_ns || now_ns < run->stop_ns;
}

static void finish_in_closed_loop(load *run, slot at, uint64_t now_ns)
{
    if (run->first_ns && !run->stop_ns) {
        count_call(run, at.call, now_ns);
        run->tally->elapsed_ns = now_ns - run->first_ns;
        if (!run->plan->calls && run->tally->elapsed_ns >= run->plan->measure_ms * WK_MS)
            run->stop_ns = now_ns + run->plan->cooldown_ms * WK_MS;
    }
    if (!run->first_ns && now_ns >= run->warm_ns)
        run->first_ns = now_ns;
    if (wants_another(run, now_ns))
        start_call(run, at, now_ns);
}

static bool is_measured(const load *run, uint64_t due_ns)
{
    return due_ns >= run->warm_ns && due_ns - run->warm_ns < run->plan->measure_ms * WK_MS;
}

static void finish_in_open_loop(load *run, slot at, uint64_t now_ns)
{
    if (is_measured(run, at.call->start_ns))
        count_call(run, at.call, now_ns);
    run->idle[run->idle_count++] = at;
}

static wk_error *receive(load *run, connection *conn)
{
    WK_TRY(connection_read(conn));
    uint64_t now_ns = run->heard_ns = wk_now_ns();
    wk_buf *in = &conn->in;
    size_t handled = 0;
    while (handled < in->len) {
        size_t used = 0;
        call *finished = NULL;
        wk_str rest = {in->ptr + handled, in->len - handled};
        WK_TRY(run->plan->protocol->receive(conn, rest, &used, &finished));
        if (!used)
            break;
        handled += used;
        if (!finished)
            continue;
        finished->exchange = NULL;
        run->in_flight--;
        if (run->plan->rate)
            finish_in_open_loop(run, (slot){conn, finished}, now_ns);
        else
            finish_in_closed_loop(run, (slot){conn, finished}, now_ns);
    }
    in->len -= handled;
    memmove(in->ptr, in->ptr + handled, in->len);
    return connection_flush(conn);
}

static wk_error *handle_events(load *run, int patience_ms)
{
    struct epoll_event events[MAX_EVENTS];
    int ready = epoll_wait(run->poller, events, MAX_EVENTS, patience_ms);
    if (ready < 0 && errno != EINTR)
        return system_error("epoll");
    if (ready == 0 && wk_now_ns() - run->heard_ns >= SILENCE_MS * WK_MS)
        return wk_errorf(WK_INTERNAL, "the server was silent for %d ms", SILENCE_MS);
    for (int i = 0; i < ready; i++)
        WK_TRY(receive(run, events[i].data.ptr));
    return NULL;
}

static wk_error *closed_loop(load *run)
{
    if (run->plan->calls)
        run->first_ns = run->begin_ns;
    for (connection *conn = run->connections; conn < run->connections + run->opened; conn++) {
        for (size_t i = 0; i < conn->call_count && wants_another(run, 0); i++)
            start_call(run, (slot){conn, &conn->calls[i]}, wk_now_ns());
        WK_TRY(connection_flush(conn));
    }
    while (run->in_flight)
        WK_TRY(handle_events(run, run->plan->stays_awake ? 0 : SILENCE_MS));
    return NULL;
}

static wk_error *open_loop(load *run)
{
    const plan *asked = run->plan;
    run->idle = calloc(asked->connections * asked->streams, sizeof *run->idle);
    if (!run->idle)
        return wk_error_no_memory();
    for (connection *conn = run->connections; conn < run->connections + run->opened; conn++) {
        for (size_t i = 0; i < conn->call_count; i++)
            run->idle[run->idle_count++] = (slot){conn, &conn->calls[i]};
        WK_TRY(connection_flush(conn));
    }
    run->tally->elapsed_ns = asked->measure_ms * WK_MS;
    uint64_t total_ms = asked->warmup_ms + asked->measure_ms + asked->cooldown_ms;
    uint64_t total = (total_ms * asked->rate + 999) / 1000;
    while (run->started < total || run->in_flight) {
        uint64_t due_ns = run->begin_ns + run->started * 1000 * WK_MS / asked->rate;
        uint64_t now_ns = wk_now_ns();
        if (run->started < total && run->idle_count && now_ns >= due_ns) {
            slot at = run->idle[--run->idle_count];
            start_call(run, at, due_ns);
            WK_TRY(connection_flush(at.conn));
            if (is_measured(run, due_ns))
                wk_buf_add(&run->tally->lags_ns, &(uint64_t){now_ns - due_ns}, sizeof now_ns);
        }
        WK_TRY(handle_events(run, 0));
    }
    return NULL;
}

static wk_error *drive(load *run)
{
    const plan *asked = run->plan;
    if (run->poller < 0)
        return system_error("epoll");
    run->connections = calloc(asked->connections, sizeof *run->connections);
    if (!run->connections)
        return wk_error_no_memory();
    while (run->opened < asked->connections) {
        connection *conn = &run->connections[run->opened++];
        WK_TRY(connection_open(conn, run->poller, (uint16_t)asked->port));
        conn->call_count = asked->streams;
        conn->takes_refusals = asked->goal_us != 0;
        if (asked->protocol->greet)
            asked->protocol->greet(conn);
    }
    run->begin_ns = run->heard_ns = wk_now_ns();
    run->warm_ns = run->begin_ns + asked->warmup_ms * WK_MS;
    return asked->rate ? open_loop(run) : closed_loop(run);
}

wk_error *load_run(const plan *asked, tally *seen)
{
    load run = {.plan = asked, .tally = seen, .poller = epoll_create1(0)};
    wk_error *err = drive(&run);
    for (size_t i = 0; i < run.opened; i++)
        connection_close(&run.connections[i]);
    if (run.poller >= 0)
        close(run.poller);
    free(run.connections);
    free(run.idle);
    return err;
}
