/* survey.c: see survey.h. The engine has already accepted the file, and what is sought in its XML
 * is spelt as the engine writes it, so a search serves in place of a parser. */
#include "openvino/survey.h"

#include "base/file.h"
#include "onnxruntime/control_flow.h"

#define FILE_MAX_BYTES ((size_t)INT32_MAX)

/* What follows the first `mark`; empty if there is none. */
static wk_str after(wk_str text, const char *mark)
{
    size_t length = strlen(mark);
    const char *at = text.len ? memmem(text.ptr, text.len, mark, length) : NULL;
    return at ? (wk_str){at + length, (size_t)(text.ptr + text.len - at) - length} : WK_STR("");
}

/* A port lists its tensor's names, with commas between them, and holds its layout. */
static bool has_batch_layout(wk_str xml, const char *name)
{
    for (wk_str rest = xml; (rest = after(rest, "<port ")).len;) {
        wk_str tag = wk_str_cut(&rest, '>');
        wk_str names = after(tag, " names=\"");
        names = wk_str_cut(&names, '"');
        bool is_it = false;
        while (names.len && !is_it)
            is_it = wk_str_eq(wk_str_cut(&names, ','), wk_str_of(name));
        if (!is_it || wk_str_ends(tag, WK_STR("/")))
            continue;
        wk_str layout =
            after((wk_str){rest.ptr, rest.len - after(rest, "</port>").len}, " layout=\"[");
        if (wk_str_starts(layout, WK_STR("N,")) || wk_str_starts(layout, WK_STR("N]")))
            return true;
    }
    return false;
}

static bool all_have_batch_layouts(wk_str xml, const wk_graph_side *side)
{
    for (size_t i = 0; i < side->count; i++)
        if (!has_batch_layout(xml, side->tensors[i].name))
            return false;
    return true;
}

static wk_ov_habits survey_ir(wk_str xml, const wk_graph *graph)
{
    return (wk_ov_habits){
        /* Loop, TensorIterator and If each hold the layers of another graph. */
        .runs_straight = !after(after(xml, "<layers"), "<layers").len,
        .keeps_state = after(xml, " type=\"Assign\"").len > 0,
        .has_batch_layout = all_have_batch_layouts(xml, &graph->inputs) &&
                            all_have_batch_layouts(xml, &graph->outputs),
    };
}

wk_ov_habits wk_ov_survey(const char *path, const wk_graph *graph)
{
    wk_ov_habits habits = {0};
    bool is_ir = wk_str_ends(wk_str_of(path), WK_STR(".xml"));
    if (!is_ir && !wk_str_ends(wk_str_of(path), WK_STR(".onnx")))
        return habits;
    wk_buf content = {0};
    wk_error *unread = wk_file_read(path, FILE_MAX_BYTES, &content);
    if (!unread && is_ir)
        habits = survey_ir(wk_buf_str(&content), graph);
    else if (!unread)
        habits.runs_straight = wk_onnx_runs_straight(wk_buf_str(&content));
    wk_error_free(unread);
    wk_buf_fini(&content);
    return habits;
}
