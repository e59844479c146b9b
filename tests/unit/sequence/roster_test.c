/* roster_test.c: random callers and a random backend, on a clock that the test moves and with
 * allocations that fail. Whatever happens, a sequence's steps run in order and with no gap, in one
 * slot that no other has, and each request comes back once. */
#include "model/bare.h"

#include "base/clock.h"
#include "model/instance.h"
#include "sequence/forming.h"

#define MODEL(batching)                                                                            \
    "max_batch_size: 2 input { name: 'x' data_type: TYPE_INT8 dims: -1 } "                         \
    "output { name: 'y' data_type: TYPE_INT8 dims: 1 } sequence_batching { "                       \
    "max_sequence_idle_microseconds: 40 control_input { name: 'id' control { "                     \
    "kind: CONTROL_SEQUENCE_CORRID data_type: TYPE_UINT64 } } " batching " }"
#define STATE "state { input_name: 'in' output_name: 'out' data_type: TYPE_INT8 dims: 1 }"

#define START TRITONSERVER_REQUEST_FLAG_SEQUENCE_START
#define END TRITONSERVER_REQUEST_FLAG_SEQUENCE_END

enum {
    LANES = 2,
    SLOTS = 2,
    CALLERS = 24,
    EVENTS = 20000
};

/* From a START to the next. */
typedef struct {
    uint32_t sent;
    uint32_t begun;
    uint32_t running;
    uint32_t lane;
    uint32_t slot;
} story;

typedef struct {
    wk_request *request; /* NULL once it is back */
    story *of;
    uint32_t step;
    uint32_t flags;
    uint64_t id;
    bool runs;
    bool has_run;
} note;

static struct {
    wk_model *model;
    wk_roster roster;
    wk_forming forming;
    uint64_t now_ns;
    uint64_t random;
    story stories[EVENTS];
    story *current[CALLERS + 1];
    story *occupants[LANES][SLOTS];
    note notes[EVENTS];
    size_t note_count;
    size_t oldest_out; /* every note before this one is back */
    size_t ran;
    size_t dropped[WK_DROP_REASON_COUNT];
} w;

static uint32_t pick(uint32_t count)
{
    w.random = w.random * 6364136223846793005U + 1442695040888963407U;
    return (uint32_t)(w.random >> 33) % count;
}

static void take_back(wk_request *request, uint32_t flags, void *data)
{
    (void)flags;
    note *of = data;
    assert_ptr_equal(of->request, request);
    assert_int_equal(request->input_count, 1);
    assert_int_equal(request->flags, of->flags);
    assert_int_equal(request->correlation_id, of->id);
    of->request = NULL;
    wk_request_free(request);
}

static void maybe_run_short_of_memory(void)
{
    if (pick(30) == 0)
        fail_allocation(pick(3));
}

static void send(void)
{
    uint64_t id = w.roster.is_iterative && pick(2) ? 0 : 1 + pick(CALLERS);
    bool is_open = wk_roster_has(&w.roster, (wk_sequence_id){.number = id});
    uint32_t flags = (!is_open || pick(12) == 0 ? START : 0) | (pick(3) == 0 ? END : 0);
    if (is_open && w.roster.is_iterative)
        flags |= START; /* the id may be one that the roster made */
    story *of = flags & START ? &w.stories[w.note_count] : w.current[id];
    note *added = &w.notes[w.note_count++];
    wk_request *request = bare_request(w.model);
    assert_ok(wk_request_add_input(request, "x", WK_TYPE_INT8, (int64_t[]){1, pick(2)}, 2));
    assert_ok(wk_request_begin(request));
    request->factory->submitted_ns = w.now_ns;
    request->batch_size = 1;
    request->correlation_id = id;
    request->flags = flags;
    request->timeout_us = pick(4) ? 0 : 1 + pick(30);
    request->release = take_back;
    request->release_data = added;
    *added = (note){.request = request, .of = of, .step = of->sent, .flags = flags, .id = id};

    maybe_run_short_of_memory();
    wk_error *err = wk_roster_add(&w.roster, request, w.now_ns);
    if (!allocation_failed())
        assert_null(err);
    if (err) {
        wk_request_hand_back(request);
        return;
    }
    of->sent++;
    w.current[id] = of;
}

static void see_run(wk_request *request, uint32_t lane, uint32_t row)
{
    note *of = request->release_data;
    story *told = of->of;
    assert_false(of->runs);
    if (!told->begun) {
        told->lane = lane;
        told->slot = row;
        w.occupants[lane][row] = told;
    }
    assert_int_equal(told->lane, lane);
    if (w.forming.is_direct)
        assert_ptr_equal(w.occupants[lane][row], told);
    assert_int_equal(of->step + of->has_run, told->begun);
    told->begun += !of->has_run;
    if (w.roster.awaits_release)
        assert_int_equal(told->running, 0);
    told->running++;
    of->runs = of->has_run = true;
    w.ran++;
}

static void turn_lane(uint32_t index)
{
    wk_lane *lane = &w.roster.lanes[index];
    wk_request *requests[SLOTS];
    wk_batch batch = {.requests = requests};
    maybe_run_short_of_memory();
    if (lane->is_executing)
        wk_roster_finish(&w.roster, lane, w.now_ns);
    else
        wk_forming_take(&w.forming, &w.roster, lane, w.now_ns, &batch);
    allocation_failed();
    for (uint32_t i = 0; i < batch.count; i++) {
        assert_int_equal(requests[i]->input_count, 2 + w.roster.forms.count);
        assert_int_equal(requests[i]->inputs[0]->dims[1], requests[0]->inputs[0]->dims[1]);
    }
    for (uint32_t i = 0; i < batch.count; i++) {
        if (requests[i]->is_filler)
            wk_request_release(requests[i]);
        else
            see_run(requests[i], index, i);
    }
}

static void release(note *of, bool runs_again)
{
    of->runs = false;
    of->of->running--;
    maybe_run_short_of_memory();
    bool goes_back = false;
    if (runs_again)
        wk_roster_reschedule(&w.roster, of->request, w.now_ns);
    else
        goes_back = wk_roster_release(&w.roster, of->request, w.now_ns);
    allocation_failed();
    if (goes_back)
        wk_request_hand_back(of->request);
}

static void touch_requests(bool may_prolong)
{
    while (w.oldest_out < w.note_count && !w.notes[w.oldest_out].request)
        w.oldest_out++;
    for (note *at = w.notes + w.oldest_out; at < w.notes + w.note_count; at++) {
        if (at->request && pick(150) == 0) {
            at->request->factory->is_cancelled = true;
            wk_roster_drop(&w.roster, at->request, WK_DROP_CANCELLED, w.now_ns);
        } else if (at->runs && pick(2)) {
            release(at, may_prolong && w.roster.is_iterative && pick(2));
        }
    }
}

static void pass_time(void)
{
    w.now_ns += pick(8) * WK_US;
    if (wk_roster_next_deadline(&w.roster) > w.now_ns)
        return;
    wk_roster_expire(&w.roster, w.now_ns);
    for (size_t i = 0; i < WK_DROP_REASON_COUNT; i++)
        for (wk_list *link; (link = wk_list_pop(&w.roster.dropped[i])); w.dropped[i]++)
            wk_request_hand_back(WK_CONTAINER_OF(link, wk_request, queued.link));
    for (wk_list *link; (link = wk_list_pop(&w.roster.finished));)
        wk_request_hand_back(WK_CONTAINER_OF(link, wk_request, queued.link));
    assert_true(wk_roster_next_deadline(&w.roster) > w.now_ns);
}

static void play(void **state)
{
    static const Inference__ModelInstanceGroup group = INFERENCE__MODEL_INSTANCE_GROUP__INIT;
    wk_instance instance = {.group = &group};
    memset(&w, 0, sizeof w);
    w.model = bare_model(*state);
    w.model->instances = (wk_instance *[LANES]){&instance, &instance};
    w.model->instance_count = LANES;
    assert_ok(wk_roster_init(&w.roster, w.model));
    w.model->instances = NULL;
    w.model->instance_count = 0;
    wk_forming_init(&w.forming, w.model);

    for (int i = 0; i < 2 * EVENTS; i++) {
        bool has_callers = i < EVENTS;
        uint32_t event = pick(10);
        if (event == 0 && has_callers)
            send();
        else if (event < 6)
            turn_lane(pick(LANES));
        else if (event < 8)
            touch_requests(has_callers);
        else
            pass_time();
    }
    assert_int_equal(w.oldest_out, w.note_count);
    assert_int_equal(w.roster.live_count + w.roster.open.count, 0);
    assert_int_equal(w.roster.seated_waiting + w.roster.backlog_waiting, 0);
    for (size_t i = 0; i < LANES; i++)
        assert_int_equal(w.roster.lanes[i].next_slot + w.roster.lanes[i].ready_count, 0);
    assert_true(w.ran > w.note_count / 2);
    assert_true(w.dropped[WK_DROP_CANCELLED] && w.dropped[WK_DROP_TIMED_OUT]);
    wk_roster_fini(&w.roster);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_prestate(play, MODEL("")),
        cmocka_unit_test_prestate(play, MODEL(STATE)),
        cmocka_unit_test_prestate(
            play, MODEL("direct { minimum_slot_utilization: 1 max_queue_delay_microseconds: 9 }")),
        cmocka_unit_test_prestate(play, MODEL("oldest { max_queue_delay_microseconds: 9 }" STATE)),
        cmocka_unit_test_prestate(play, MODEL("iterative_sequence: true " STATE)),
        cmocka_unit_test_prestate(play, MODEL("iterative_sequence: true oldest {}")),
    };
    return cmocka_run_group_tests(tests, bare_setup, bare_teardown);
}
