/* load.c: see load.h. A worker belongs to its loop, and is reached only through wk_loop_call.
 *
 * A lane carries one request at a time, and for a model with sequences one sequence. At a
 * concurrency each lane sends again as soon as it has its reply. At a rate a request takes any idle
 * lane. When there is none the schedule simply falls behind the clock, so the requests that wait
 * need no queue, and each still knows when it was due. */
#include "perf/load.h"

#include "base/clock.h"
#include "perf/random.h"
#include "perf/schedule.h"

#include <math.h>
#include <unistd.h>

#define LENGTH_SPREAD 0.2 /* of sequences, each way */

typedef struct worker worker;

typedef struct lane {
    wk_transfer transfer;
    worker *worker;
    struct lane *next; /* of all the worker's */
    wk_list idle;
    uint64_t due_ns;
    uint64_t start_ns;

    /* Its sequence. Only the few bytes before the tensors are encoded for each request. */
    const wk_perf_stream *stream;
    uint64_t position;
    uint64_t length; /* equal to position if none is open */
    wk_parameter parameters[3];
    char id_text[WK_DECIMAL_MAX];
    wk_inference request;
} lane;

struct worker {
    const wk_load *load;
    unsigned index;
    wk_loop *loop;
    wk_client *client;

    bool sending;
    wk_error *failure;
    lane *lanes;
    wk_list idle;
    size_t lane_count;
    size_t in_flight;
    size_t most_in_flight;
    uint64_t turn; /* the next request, or the next sequence, among those of all workers */
    uint64_t random;

    wk_schedule schedule;
    uint64_t origin_ns;
    wk_timer timer;

    uint64_t since_ns; /* the last harvest; the next two are as they were then */
    uint64_t cpu_ns;
    uint64_t behind_ns;
    wk_tally tally;
};

struct wk_load {
    const wk_perf_settings *settings;
    const wk_perf_model *model;
    const wk_perf_requests *requests;
    uint64_t first_id; /* random, so that clients of one model keep to their own sequences */
    wk_loops *loops;
    unsigned count;
    worker workers[];
};

static void on_reply(wk_transfer *transfer);

static void fail(worker *w, wk_error *err)
{
    w->sending = false;
    if (w->failure)
        wk_error_free(err);
    else
        w->failure = err;
}

static uint64_t take_turn(worker *w)
{
    w->turn += w->load->count;
    return w->turn - w->load->count;
}

/* For a request that names what is the lane's own: its sequence, or its slot for outputs. */
static wk_error *encode(lane *l, const wk_inference *item)
{
    l->request.inputs = item->inputs;
    l->request.input_count = item->input_count;
    l->request.input_spans = item->input_spans;
    return wk_client_encode(l->worker->client, &l->request);
}

/* ---- Sequences ---- */

static void open_sequence(lane *l)
{
    worker *w = l->worker;
    const wk_perf_requests *requests = w->load->requests;
    uint64_t number = take_turn(w);
    double spread = LENGTH_SPREAD * (2 * wk_random_unit(&w->random) - 1);
    l->stream = &requests->streams[number % requests->stream_count];
    l->position = 0;
    l->length = requests->sequence_length
                    ? (uint64_t)llround(requests->sequence_length * (1 + spread))
                    : l->stream->count;

    uint64_t id = (w->load->first_id + number) % INT32_MAX + 1; /* a model may take an INT32 */
    l->parameters[0] = (wk_parameter){WK_STR("sequence_id"), WK_PARAMETER_UINT, .as_uint = id};
    if (w->load->model->has_text_ids) {
        l->parameters[0].type = WK_PARAMETER_STRING;
        l->parameters[0].as_string =
            (wk_str){l->id_text, (size_t)(wk_print_u64(l->id_text, id) - l->id_text)};
    }
}

static wk_error *encode_next_step(lane *l)
{
    if (l->position == l->length)
        open_sequence(l);
    const wk_inference *step =
        &l->worker->load->requests->items[l->stream->first + l->position % l->stream->count];
    l->parameters[1] =
        (wk_parameter){WK_STR("sequence_start"), WK_PARAMETER_BOOL, .as_bool = l->position == 0};
    l->position++;
    l->parameters[2] = (wk_parameter){WK_STR("sequence_end"), WK_PARAMETER_BOOL,
                                      .as_bool = l->position == l->length};
    return encode(l, step);
}

/* ---- Lanes ---- */

static lane *new_lane(worker *w)
{
    /* Room for the lists that encoding makes. */
    size_t size = sizeof(lane) + 128 + 64 * w->load->model->config->n_input;
    size = wk_align_up(size, WK_ARENA_ALIGNMENT);
    lane *l = wk_zalloc(size);
    if (!l)
        return NULL;
    const wk_inference *any = w->load->requests->items;
    *l = (lane){.transfer = {.timed = true, .done = on_reply},
                .worker = w,
                .next = w->lanes,
                .request = {.model = any->model,
                            .parameters = l->parameters,
                            .parameter_count =
                                w->load->model->has_sequences ? WK_COUNT_OF(l->parameters) : 0,
                            .wanted = any->wanted,
                            .wanted_count = any->wanted_count,
                            .wanted_spans = any->wanted_spans}};
    size_t slots = w->load->requests->slot_count;
    if (slots)
        l->request.wanted_spans +=
            (w->lane_count * w->load->count + w->index) % slots * any->wanted_count;
    wk_arena_init_after(&l->request.arena, l, sizeof *l, size);
    w->lanes = l;
    w->lane_count++;
    return l;
}

static void launch(lane *l, uint64_t due_ns, uint64_t now_ns)
{
    worker *w = l->worker;
    const wk_perf_requests *requests = w->load->requests;
    const wk_inference *request = &l->request;
    wk_error *err = NULL;
    if (w->load->model->has_sequences) {
        err = encode_next_step(l);
    } else {
        const wk_inference *item = &requests->items[take_turn(w) % requests->count];
        if (!requests->slot_count)
            request = item;
        else if (request->inputs != item->inputs)
            err = encode(l, item);
    }
    if (err) {
        fail(w, err);
        return;
    }
    l->due_ns = due_ns;
    l->start_ns = now_ns;
    w->in_flight++;
    w->tally.started++;
    wk_client_send_encoded(w->client, request, &l->transfer);
}

/* Ends the lane's sequence, so that the server need not wait for it to time out. */
static void retire(lane *l, uint64_t now_ns)
{
    if (l->position == l->length) {
        wk_list_append(&l->worker->idle, &l->idle);
        return;
    }
    l->length = l->position + 1;
    launch(l, now_ns, now_ns);
}

static lane *take_lane(worker *w)
{
    /* Sequences take turns, so all of them are open before any has its second request. */
    bool wants_more = w->load->model->has_sequences && w->lane_count < w->most_in_flight;
    wk_list *link = wants_more ? NULL : wk_list_pop(&w->idle);
    lane *l = link ? WK_CONTAINER_OF(link, lane, idle) : new_lane(w);
    if (!l)
        fail(w, wk_error_no_memory());
    return l;
}

static uint64_t next_due_ns(const worker *w)
{
    return w->origin_ns + (uint64_t)w->schedule.due_ns;
}

static void send_what_is_due(worker *w, uint64_t now_ns)
{
    bool paced = w->load->settings->mode != WK_PERF_CONCURRENCY;
    while (w->sending && w->in_flight < w->most_in_flight) {
        uint64_t due_ns = paced ? next_due_ns(w) : now_ns;
        if (due_ns > now_ns) {
            wk_timer_start(w->loop, &w->timer, due_ns);
            return;
        }
        lane *l = take_lane(w);
        if (l)
            launch(l, due_ns, now_ns);
        if (paced)
            wk_schedule_advance(&w->schedule, w->load->count);
    }
}

static void on_due(wk_timer *timer)
{
    send_what_is_due(WK_CONTAINER_OF(timer, worker, timer), wk_now_ns());
}

static void on_reply(wk_transfer *transfer)
{
    lane *l = WK_CONTAINER_OF(transfer, lane, transfer);
    worker *w = l->worker;
    uint64_t now_ns = wk_now_ns();
    w->in_flight--;
    wk_error *err = wk_client_check_reply(w->client, transfer);
    if (err) {
        fail(w, err);
    } else {
        wk_tally_add(&w->tally, &(wk_moments){l->due_ns, l->start_ns, transfer->sent_ns,
                                              transfer->reply_ns, now_ns});
        w->tally.sequences += l->length && l->position == l->length;
    }
    if (!w->sending) {
        retire(l, now_ns);
        return;
    }
    /* A higher level may have left more lanes, which must not join in with sequences of theirs. */
    if (w->load->settings->mode == WK_PERF_CONCURRENCY)
        wk_list_prepend(&w->idle, &l->idle);
    else
        wk_list_append(&w->idle, &l->idle);
    send_what_is_due(w, now_ns);
}

/* ---- What the owner asks of each worker, on its loop ---- */

typedef struct {
    worker *worker;
    double level;
    uint64_t origin_ns;
    uint64_t sum;
    wk_tally *tally;
    wk_error *failure;
} errand;

static errand visit(wk_load *load, void (*run)(void *errand), errand e)
{
    for (e.worker = load->workers; e.worker < load->workers + load->count; e.worker++)
        wk_loop_call(e.worker->loop, run, &e);
    return e;
}

static void start_tally(worker *w, uint64_t now_ns)
{
    memset(&w->tally, 0, sizeof w->tally);
    w->since_ns = now_ns;
    w->cpu_ns = wk_clock_ns(CLOCK_THREAD_CPUTIME_ID);
}

static void start_worker(void *argument)
{
    const errand *e = argument;
    worker *w = e->worker;
    const wk_perf_settings *settings = w->load->settings;
    size_t total =
        w->load->model->has_sequences ? settings->sequence_count : settings->max_in_flight;
    if (settings->mode == WK_PERF_CONCURRENCY)
        total = (size_t)e->level;
    w->most_in_flight = (total + w->load->count - 1 - w->index) / w->load->count;
    w->schedule = wk_schedule_start(settings, e->level);
    wk_schedule_advance(&w->schedule, w->index);
    w->origin_ns = e->origin_ns;
    w->behind_ns = 0;
    w->sending = !w->failure;
    start_tally(w, wk_now_ns());
    send_what_is_due(w, wk_now_ns());
}

void wk_load_start(wk_load *load, double level)
{
    visit(load, start_worker, (errand){.level = level, .origin_ns = wk_now_ns()});
}

static void stop_worker(void *argument)
{
    errand *e = argument;
    worker *w = e->worker;
    w->sending = false;
    wk_timer_stop(w->loop, &w->timer);
    wk_list resting;
    wk_list_init(&resting);
    wk_list_splice(&resting, &w->idle);
    for (wk_list *link; (link = wk_list_pop(&resting));)
        retire(WK_CONTAINER_OF(link, lane, idle), wk_now_ns());
    e->sum += w->in_flight;
}

size_t wk_load_stop(wk_load *load)
{
    return visit(load, stop_worker, (errand){0}).sum;
}

static void harvest_worker(void *argument)
{
    errand *e = argument;
    worker *w = e->worker;
    uint64_t now_ns = wk_now_ns();
    uint64_t duration_ns = WK_MAX(now_ns - w->since_ns, (uint64_t)1);
    if (w->load->settings->mode != WK_PERF_CONCURRENCY) {
        uint64_t behind_ns = now_ns - WK_MIN(now_ns, next_due_ns(w));
        w->tally.slipped_ns = behind_ns - WK_MIN(behind_ns, w->behind_ns);
        w->behind_ns = behind_ns;
    }
    w->tally.busy =
        (double)(wk_clock_ns(CLOCK_THREAD_CPUTIME_ID) - w->cpu_ns) / (double)duration_ns;
    wk_tally_merge(e->tally, &w->tally);
    e->sum += duration_ns;
    start_tally(w, now_ns);
}

void wk_load_harvest(wk_load *load, wk_tally *out)
{
    memset(out, 0, sizeof *out);
    uint64_t sum_ns = visit(load, harvest_worker, (errand){.tally = out}).sum;
    out->duration_ns = sum_ns / load->count;
}

static void inspect_worker(void *argument)
{
    errand *e = argument;
    e->sum += e->worker->tally.count;
    if (!e->failure)
        e->failure = e->worker->failure; /* which never changes once it is set */
}

uint64_t wk_load_count(wk_load *load)
{
    return visit(load, inspect_worker, (errand){0}).sum;
}

wk_error *wk_load_failure(wk_load *load)
{
    const wk_error *failure = visit(load, inspect_worker, (errand){0}).failure;
    return failure ? wk_error_copy(failure) : NULL;
}

wk_error *wk_load_new(const wk_perf_settings *settings, const wk_perf_model *model,
                      const wk_perf_requests *requests, wk_load **out)
{
    *out = NULL;
    wk_load *load = wk_zalloc(sizeof *load + settings->threads * sizeof(worker));
    if (!load)
        return wk_error_no_memory();
    load->settings = settings;
    load->model = model;
    load->requests = requests;
    uint64_t seed = wk_unix_ns() ^ (uint64_t)getpid() << 40;
    load->first_id = wk_random_next(&seed) % (INT32_MAX / 2);
    wk_error *err = wk_loops_new(settings->threads, NULL, &load->loops);
    while (!err && load->count < settings->threads) {
        worker *w = &load->workers[load->count];
        w->load = load;
        w->turn = w->random = w->index = load->count++;
        w->loop = wk_loops_at(load->loops, w->index);
        w->timer.fire = on_due;
        wk_list_init(&w->idle);
        err = wk_client_new(w->loop, &settings->client, &w->client);
    }
    if (err)
        wk_load_free(load);
    else
        *out = load;
    return err;
}

void wk_load_free(wk_load *load)
{
    if (!load)
        return;
    wk_load_stop(load);
    for (worker *w = load->workers; w < load->workers + load->count; w++)
        wk_client_free(w->client);
    wk_loops_free(load->loops);
    for (worker *w = load->workers; w < load->workers + load->count; w++) {
        for (lane *l = w->lanes, *next; l; l = next) {
            next = l->next;
            wk_transfer_fini(&l->transfer);
            wk_inference_fini(&l->request);
            free(l);
        }
        wk_error_free(w->failure);
    }
    free(load);
}
