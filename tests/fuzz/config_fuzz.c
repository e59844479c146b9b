/* config_fuzz.c: a model's config, as text or as JSON, through the defaults and every rule.
 * Wherever they stop, each form that is written must read back as the same config.
 * Further parts are the JSON that a backend completes it with, and an ensemble's member. */
#include "config/config.h"
#include "fuzz.h"

static void check_reads_back(const wk_config *config)
{
    wk_buf text = {0}, json = {0}, again = {0};
    wk_config *copy;
    wk_config_write_text(config, &text);
    fuzz_must(wk_config_parse_text("written.pbtxt", wk_buf_str(&text), &copy));
    wk_config_write_json(config, &json);
    wk_config_write_json(copy, &again);
    fuzz_same(wk_buf_str(&json), wk_buf_str(&again));
    wk_config_free(copy);

    again.len = 0;
    fuzz_must(wk_config_parse_json(wk_buf_str(&json), &copy));
    wk_config_write_json(copy, &again);
    fuzz_same(wk_buf_str(&json), wk_buf_str(&again));
    wk_config_free(copy);
    wk_buf_fini(&text);
    wk_buf_fini(&json);
    wk_buf_fini(&again);
}

static wk_error *parse(wk_str text, wk_config **out)
{
    return wk_str_starts(text, WK_STR("{")) ? wk_config_parse_json(text, out)
                                            : wk_config_parse_text("config.pbtxt", text, out);
}

static wk_error *complete(wk_config *config, wk_str completion)
{
    bool moved_to_cpu;
    wk_placement placement = {.gpus = wk_config_message(config)->max_batch_size % 2 ? 5 : 0};
    WK_TRY(wk_config_choose_backend(config, "m", NULL));
    WK_TRY(wk_config_apply_defaults(config));
    WK_TRY(wk_config_validate(config));
    WK_TRY(wk_config_fill_instance_groups(config, &placement, &moved_to_cpu));
    if (completion.len)
        WK_TRY(wk_config_merge(config, completion));
    return wk_config_validate_tensors(config);
}

static wk_error *find_member(void *member, const Inference__ModelEnsembling__Step *step,
                             const wk_config **out)
{
    (void)step;
    *out = member;
    return NULL;
}

static void fit_ensemble(wk_config *config, wk_str text)
{
    wk_config *member;
    if (!fuzz_accepts(parse(text, &member)))
        return;
    bool is_valid = fuzz_accepts(complete(member, WK_STR("")));
    fuzz_accepts(wk_config_fit_ensemble(config, find_member, is_valid ? member : NULL));
    wk_config_free(member);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    wk_str input = fuzz_input(data, size);
    wk_config *config, *copy;
    if (!fuzz_accepts(parse(fuzz_take_part(&input), &config)))
        return 0;
    fuzz_must(wk_config_copy(config, &copy));
    wk_config_free(config);
    fuzz_accepts(wk_config_validate_draft_tensors(copy));
    bool is_valid = fuzz_accepts(complete(copy, fuzz_take_part(&input)));
    if (is_valid && wk_config_message(copy)->scheduling_choice_case ==
                        INFERENCE__MODEL_CONFIG__SCHEDULING_CHOICE_ENSEMBLE_SCHEDULING)
        fit_ensemble(copy, input);
    check_reads_back(copy);
    wk_config_free(copy);
    return 0;
}
