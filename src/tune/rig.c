/* rig.c: see rig.h. */
#include "tune/rig.h"

#include "base/clock.h"
#include "base/cpu.h"
#include "config/message_json.h"
#include "tune/samples.h"

#include <jansson.h>
#include <stdio.h>

#define MOST_CHECKED 8U
#define MOST_AT_ONCE 32U
#define OPENVINO WK_STR("OpenVINO")

typedef struct {
    wk_buf bytes;
    wk_arena arena;
    wk_tensor_lists lists;
} answers;

static void answers_fini(answers *given)
{
    wk_buf_fini(&given->bytes);
    wk_arena_fini(&given->arena);
}

/* Takes what. */
static void note(const wk_rig *rig, wk_error *what)
{
    rig->note(rig->setting.context, what->message);
    wk_error_free(what);
}

/* ---- Orders ---- */

/* For an order that gives nothing. */
static wk_error *tell(wk_child *child, wk_order order, wk_str bytes, uint64_t deadline_ns)
{
    wk_buf reply = {0};
    wk_error *err = wk_child_ask(child, order, bytes, deadline_ns, &reply);
    wk_buf_fini(&reply);
    return err;
}

static wk_error *load(wk_rig *rig, wk_child *child, const wk_knobs *knobs, uint64_t deadline_ns)
{
    wk_arena arena = {0};
    wk_buf json = {0};
    wk_error *err = NULL;
    if (knobs && !wk_knobs_equal(knobs, &rig->subject->space.present)) {
        wk_edit edit;
        err = wk_subject_apply(rig->subject, knobs, &arena, &edit);
        if (!err)
            wk_message_to_json(&edit.model->base, &json);
    }
    if (!err)
        err = json.failed ? wk_error_no_memory() : wk_child_start(child, &rig->setting);
    if (!err)
        err = tell(child, (wk_order){.kind = WK_ORDER_LOAD}, wk_buf_str(&json), deadline_ns);
    wk_buf_fini(&json);
    wk_arena_fini(&arena);
    return wk_error_wrap(err, "did not load");
}

static wk_error *read_engine(const wk_rig *rig, wk_child *child, uint64_t deadline_ns, char *out)
{
    wk_buf text = {0};
    wk_error *err =
        wk_child_ask(child, (wk_order){.kind = WK_ORDER_STATUS}, WK_STR(""), deadline_ns, &text);
    json_t *status = err ? NULL : json_loadb(text.ptr, text.len, 0, NULL);
    const json_t *models = json_object_get(status, "models");
    *out = '\0';
    for (size_t i = 0; i < json_array_size(models); i++) {
        const json_t *model = json_array_get(models, i);
        const char *name = json_string_value(json_object_get(model, "name"));
        const char *engine = json_string_value(json_object_get(model, "engine"));
        if (name && engine && strcmp(name, rig->subject->name) == 0)
            (void)snprintf(out, sizeof rig->engine, "%s", engine);
    }
    json_decref(status);
    wk_buf_fini(&text);
    return err;
}

static wk_error *give_samples(const wk_rig *rig, wk_child *child, uint64_t deadline_ns)
{
    return tell(child, (wk_order){.kind = WK_ORDER_SAMPLES}, wk_buf_str(&rig->samples),
                deadline_ns);
}

static wk_error *ask(const wk_rig *rig, wk_child *child, uint32_t count, uint32_t at_once,
                     uint64_t deadline_ns, answers *out)
{
    wk_order order = {WK_ORDER_ANSWER, {.level = at_once, .count = count}, .kinds = rig->kinds};
    WK_TRY(wk_error_wrap(wk_child_ask(child, order, WK_STR(""), deadline_ns, &out->bytes),
                         "did not answer"));
    return wk_tensors_unpack(wk_buf_str(&out->bytes), &out->arena, &out->lists);
}

/* Enough for the instances to be busy while batches form. */
static wk_error *ask_at_once(const wk_rig *rig, wk_child *child, const wk_knobs *knobs,
                             uint64_t deadline_ns, answers *out)
{
    uint64_t count = (uint64_t)wk_knobs_capacity(&rig->subject->space, knobs) + knobs->instances;
    count = WK_MIN(WK_MAX(count, rig->kinds), MOST_AT_ONCE);
    return ask(rig, child, (uint32_t)count, (uint32_t)count, deadline_ns, out);
}

/* ---- Agreement ---- */

static bool is_unsteady(const wk_rig *rig, const char *name)
{
    for (size_t i = 0; i < rig->unsteady_count; i++)
        if (strcmp(rig->unsteady[i], name) == 0)
            return true;
    return false;
}

static bool have_same_names(const wk_tensors *a, const wk_tensors *b)
{
    for (size_t i = 0; a->count == b->count && i < a->count; i++)
        if (strcmp(a->items[i].name, b->items[i].name) != 0)
            return false;
    return a->count == b->count;
}

/* *name is that of the first output that differs. */
static wk_error *compare_one(const wk_rig *rig, const wk_tensors *expected, const wk_tensors *found,
                             const char **name)
{
    bool is_in_order = have_same_names(expected, found); /* matching a long stream is slow */
    for (size_t i = 0; i < expected->count; i++) {
        *name = expected->items[i].name;
        if (!is_unsteady(rig, *name))
            WK_TRY(wk_tensor_compare(&expected->items[i],
                                     is_in_order ? &found->items[i]
                                                 : wk_tensors_match(expected, i, found),
                                     rig->tolerance, WK_TUNE_DIFFERENT));
    }
    for (size_t i = 0; !is_in_order && i < found->count; i++) {
        *name = found->items[i].name;
        if (!is_unsteady(rig, *name) && !wk_tensors_match(found, i, expected))
            return wk_errorf(WK_TUNE_DIFFERENT, "output '%s' comes once too often", *name);
    }
    return NULL;
}

static wk_error *compare(const wk_rig *rig, const answers *found, const char **name)
{
    for (size_t i = 0; i < found->lists.count; i++)
        if (!found->lists.items[i].is_refused)
            WK_TRY(compare_one(rig, &rig->expected.items[i % rig->kinds], &found->lists.items[i],
                               name));
    return NULL;
}

/* Where the present config disagrees with itself, no other can be held to it. */
static wk_error *find_unsteady(wk_rig *rig, wk_child *child, const char *when, uint64_t deadline_ns)
{
    wk_arena *arena = rig->subject->arena;
    answers again = {0};
    wk_error *err = ask(rig, child, rig->kinds, 1, deadline_ns, &again);
    const char *name = NULL;
    for (wk_error *difference; !err && (difference = compare(rig, &again, &name));) {
        note(rig,
             wk_error_append(wk_error_wrap(difference, "the model is not deterministic: %s", when),
                             ". That output is not compared, and the engine stays as it is"));
        rig->subject->space.varies_engine = false;
        const char **names =
            (const char **)wk_arena_make_room(arena, (void *)rig->unsteady, sizeof *names,
                                              rig->unsteady_count, &rig->unsteady_capacity);
        name = wk_arena_text(arena, wk_str_of(name));
        if (names && name)
            (rig->unsteady = names)[rig->unsteady_count++] = name;
        else
            err = wk_error_no_memory();
    }
    answers_fini(&again);
    return err;
}

/* A model may draw its weights or its seed as it loads. */
static wk_error *reload_present(wk_rig *rig, uint64_t deadline_ns)
{
    wk_child child = {0};
    rig->has_reloaded = true;
    wk_error *err = load(rig, &child, NULL, deadline_ns);
    if (!err)
        err = give_samples(rig, &child, deadline_ns);
    if (!err)
        err = find_unsteady(rig, &child, "after another load", deadline_ns);
    wk_child_end(&child, deadline_ns);
    return err;
}

static wk_error *check(wk_rig *rig, const answers *found, uint64_t deadline_ns)
{
    const char *name;
    wk_error *difference = compare(rig, found, &name);
    if (!difference || rig->has_reloaded)
        return difference;
    wk_error_free(difference);
    wk_error_free(reload_present(rig, deadline_ns)); /* without it, the difference stands */
    return compare(rig, found, &name);
}

/* ---- The present config ---- */

static wk_error *learn_answers(wk_rig *rig, bool small_integers, uint64_t deadline_ns)
{
    wk_child *child = &rig->children[0];
    wk_arena *arena = rig->subject->arena;
    wk_tensor_lists samples;
    rig->samples.len = 0;
    WK_TRY(wk_samples_pack(rig->data, rig->subject->served, small_integers, &rig->samples));
    WK_TRY(wk_tensors_unpack(wk_buf_str(&rig->samples), arena, &samples));
    rig->kinds = WK_MIN(samples.count, MOST_CHECKED);
    WK_TRY(give_samples(rig, child, deadline_ns));

    wk_order order = {WK_ORDER_ANSWER, {.level = 1, .count = rig->kinds}, .kinds = rig->kinds};
    wk_error *err = wk_child_ask(child, order, WK_STR(""), deadline_ns, &rig->expected_bytes);
    if (err && err->code == WK_INVALID_ARG && !rig->data->data_path_count)
        err = wk_error_append(err, "; the inputs were made up, and --input-data gives real ones");
    WK_TRY(wk_error_wrap(err, "the present config did not answer"));
    return wk_tensors_unpack(wk_buf_str(&rig->expected_bytes), arena, &rig->expected);
}

static wk_error *find_samples(wk_rig *rig, uint64_t deadline_ns)
{
    wk_error *err = learn_answers(rig, false, deadline_ns);
    if (!err || err->code != WK_INVALID_ARG ||
        !wk_samples_have_random_integers(rig->data, rig->subject->served))
        return err;
    wk_error_free(err);
    WK_TRY(learn_answers(rig, true, deadline_ns));
    rig->note(rig->setting.context, "the model refuses random integers, so they are 0 or 1");
    return NULL;
}

static wk_error *describe_present(wk_rig *rig, uint64_t deadline_ns)
{
    wk_subject *subject = rig->subject;
    wk_child *child = &rig->children[0];
    wk_buf json = {0};
    wk_error *err =
        wk_child_ask(child, (wk_order){.kind = WK_ORDER_CONFIG}, WK_STR(""), deadline_ns, &json);
    if (!err)
        err =
            wk_subject_complete(subject, wk_buf_str(&json), rig->data->batch_size, wk_cpu_budget());
    wk_buf_fini(&json);
    WK_TRY(err);
    WK_TRY(read_engine(rig, child, deadline_ns, rig->engine));
    if (subject->remark)
        rig->note(rig->setting.context, subject->remark);
    if (subject->space.varies_engine && subject->space.present.openvino &&
        !wk_rig_runs_openvino(rig)) {
        subject->space.varies_engine = false;
        note(rig,
             wk_child_quote_log(
                 child, wk_errorf(WK_UNKNOWN, "the config asks for OpenVINO, which is not used"),
                 "'openvino' has no effect; "));
    }
    return NULL;
}

static wk_error *begin(void *context, uint64_t deadline_ns, wk_tune_space *out)
{
    wk_rig *rig = context;
    wk_child *child = &rig->children[0];
    WK_TRY(wk_error_wrap(load(rig, child, NULL, deadline_ns), "the present config"));
    WK_TRY(describe_present(rig, deadline_ns));
    WK_TRY(find_samples(rig, deadline_ns));
    WK_TRY(find_unsteady(rig, child, "asked again", deadline_ns));

    answers together = {0};
    const char *name;
    wk_error *err = ask_at_once(rig, child, &rig->subject->space.present, deadline_ns, &together);
    wk_error *difference = err ? NULL : compare(rig, &together, &name);
    if (difference)
        note(rig, wk_error_append(wk_error_wrap(difference, "under load, the present config does "
                                                            "not answer as it does alone"),
                                  ". No other config that does so is chosen"));
    answers_fini(&together);
    *out = rig->subject->space;
    return wk_error_wrap(err, "the present config");
}

/* ---- Other configs ---- */

static wk_error *check_engine(const wk_rig *rig, wk_child *child, const wk_knobs *knobs,
                              uint64_t deadline_ns)
{
    char engine[sizeof rig->engine];
    if (knobs->openvino == rig->subject->space.present.openvino)
        return NULL;
    if (!rig->subject->space.varies_engine)
        return wk_errorf(WK_TUNE_DIFFERENT, "its outputs cannot be compared");
    WK_TRY(read_engine(rig, child, deadline_ns, engine));
    if (!knobs->openvino || wk_str_starts(wk_str_of(engine), OPENVINO))
        return NULL;
    return wk_child_quote_log(child, wk_errorf(WK_INVALID_ARG, "OpenVINO did not run it"),
                              "'openvino' has no effect; ");
}

static wk_error *open_slot(void *context, unsigned slot, const wk_knobs *knobs,
                           uint64_t deadline_ns)
{
    wk_rig *rig = context;
    wk_child *child = &rig->children[slot];
    bool is_present = wk_knobs_equal(knobs, &rig->subject->space.present);
    WK_TRY(load(rig, child, knobs, deadline_ns));
    WK_TRY(check_engine(rig, child, knobs, deadline_ns));
    WK_TRY(give_samples(rig, child, deadline_ns));

    /* The present config is asked too, so that it is as warm as the other. */
    answers alone = {0};
    answers together = {0};
    wk_error *err = ask(rig, child, 1, 1, deadline_ns, &alone);
    if (!err)
        err = ask_at_once(rig, child, knobs, deadline_ns, &together);
    if (!err && !is_present)
        err = check(rig, &alone, deadline_ns);
    if (!err && !is_present)
        err = check(rig, &together, deadline_ns);
    if (!err) /* the check may have found the model unsteady */
        err = check_engine(rig, child, knobs, deadline_ns);
    answers_fini(&alone);
    answers_fini(&together);
    return err;
}

static wk_error *measure(void *context, unsigned slot, const wk_tune_window *window,
                         uint64_t deadline_ns, wk_tune_point *out)
{
    wk_rig *rig = context;
    wk_buf reply = {0};
    wk_order order = {.kind = WK_ORDER_MEASURE, .window = *window};
    wk_error *err = wk_child_ask(&rig->children[slot], order, WK_STR(""), deadline_ns, &reply);
    *out = (wk_tune_point){0};
    if (!err)
        memcpy(out, reply.ptr, WK_MIN(reply.len, sizeof *out));
    out->throughput *= rig->subject->space.rows;
    wk_buf_fini(&reply);
    return wk_error_wrap(err, "under load");
}

static void close_slot(void *context, unsigned slot, uint64_t deadline_ns)
{
    wk_rig *rig = context;
    wk_child_end(&rig->children[slot], deadline_ns);
}

static uint64_t now_ns(void *context)
{
    (void)context;
    return wk_now_ns();
}

wk_tune_meter wk_rig_meter(wk_rig *rig)
{
    return (wk_tune_meter){.context = rig,
                           .now_ns = now_ns,
                           .begin = begin,
                           .open = open_slot,
                           .measure = measure,
                           .close = close_slot};
}

bool wk_rig_runs_openvino(const wk_rig *rig)
{
    return wk_str_starts(wk_str_of(rig->engine), OPENVINO);
}

void wk_rig_fini(wk_rig *rig)
{
    wk_buf_fini(&rig->samples);
    wk_buf_fini(&rig->expected_bytes);
}
