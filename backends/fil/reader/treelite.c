/* treelite.c: see treelite.h. */
#include "fil/reader/treelite.h"

#include "base/file.h"
#include "fil/reader/treelite_api.h"
#include "kit/library.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>

#define INSTALLER "pip install treelite"

/* NOLINTNEXTLINE(bugprone-macro-parentheses): these are parts of a declaration */
#define MEMBER(result, name, parameters) result(*name) parameters;
typedef struct {
    WK_TL_CALLS(MEMBER)
} call_table;

static call_table treelite;

static wk_error *bind_calls(const wk_library *library)
{
#define CALL_ROW(result, name, parameters) {"Treelite" #name, offsetof(call_table, name)},
    static const wk_library_call calls[] = {WK_TL_CALLS(CALL_ROW)};
    const char *missing = wk_library_bind(library, calls, WK_COUNT_OF(calls), &treelite);
    if (!missing)
        return NULL;
    return wk_errorf(WK_UNAVAILABLE,
                     "'%s' is not Treelite 4.3 or later: it has no %s. Install one with "
                     "`" INSTALLER " --upgrade`",
                     library->path, missing);
}

/* Its messages start with "[TIME] FILE:LINE: ". */
static const char *without_origin(const char *message)
{
    const char *end = *message == '[' ? strstr(message, ": ") : NULL;
    return end ? end + 2 : message;
}

static void print(const char *message)
{
    fprintf(stderr, "%s\n", without_origin(message));
}

wk_error *wk_tl_open(const char *configured, const char *backend_folder, char *engine,
                     size_t engine_size)
{
    static const wk_library_spec spec = {
        .title = "Treelite",
        .backend = "fil",
        .file = "libtreelite.so",
        .soname = "libtreelite.so",
        .variable = "WHELK_TREELITE_LIBRARY",
        .in_wheel = "treelite/lib",
        .installer = INSTALLER,
    };
    /* The wheel's library finds its companion by a relative path, so a copy keeps its folders. */
    char copy[PATH_MAX];
    snprintf(copy, sizeof copy, "%s/%s", backend_folder, spec.in_wheel);
    wk_library library = {0};
    wk_error *err = wk_error_append(
        wk_library_open(&spec, configured, wk_path_is_folder(copy) ? copy : backend_folder,
                        &library),
        ". In whelk's source folder, `python3 -m scripts.engines treelite PREFIX` puts it beside "
        "the backend");
    if (!err)
        err = bind_calls(&library);
    if (!err) {
        treelite.RegisterLogCallback(print);
        treelite.RegisterWarningCallback(print);
        /* Its first failure allocates, so this one lets it report a lack of memory later. */
        treelite.DeserializeModelFromBytes("", 0, &(void *){NULL});
        const char *const *version = dlsym(library.handle, "TREELITE_VERSION");
        snprintf(engine, engine_size, "Treelite%s%s", version ? " " : "", version ? *version : "");
    }
    free(library.path);
    return err;
}

/* Some end with a line that marks a column, which is of no use in a log. */
static wk_error *last_error(void)
{
    const char *message = without_origin(treelite.GetLastError());
    if (strstr(message, "bad_alloc"))
        return wk_errorf(WK_INVALID_ARG, "it needs more memory than a sound file of its size does");
    if (strstr(message, "basic_ios"))
        return wk_errorf(WK_INVALID_ARG, "it ends too early");
    const char *marks = strstr(message, "\n~");
    return wk_errorf(WK_INVALID_ARG, "%.*s", marks ? (int)(marks - message) : INT_MAX, message);
}

wk_error *wk_tl_load(wk_forest_format format, const char *path, wk_str contents,
                     bool allows_unknown, void **model)
{
    const char *options = allows_unknown ? "{\"allow_unknown_field\": true}" : "{}";
    int failed;
    if (format == WK_XGBOOST_BINARY)
        failed = treelite.LoadXGBoostModelLegacyBinary(path, "{}", model);
    else if (format == WK_XGBOOST_JSON)
        failed = treelite.LoadXGBoostModelJSON(path, options, model);
    else if (format == WK_XGBOOST_UBJ)
        failed = treelite.LoadXGBoostModelUBJSON(path, options, model);
    else if (format == WK_LIGHTGBM)
        failed = treelite.LoadLightGBMModel(path, "{}", model);
    else /* given a path, it would not notice that the file is cut short */
        failed = treelite.DeserializeModelFromBytes(contents.ptr, contents.len, model);
    return wk_error_wrap(failed ? last_error() : NULL, "Treelite cannot read it as model_type %s",
                         wk_forest_formats[format].model_type);
}

void wk_tl_free(void *model)
{
    if (model)
        treelite.FreeModel(model);
}

wk_error *wk_tl_get(void *model, size_t tree, const wk_tl_field *fields, size_t count, void *arrays)
{
    size_t each = SIZE_MAX;
    for (const wk_tl_field *field = fields; field < fields + count; field++) {
        wk_tl_frame frame = {0};
        if (tree == WK_TL_HEADER ? treelite.GetHeaderField(model, field->name, &frame)
                                 : treelite.GetTreeField(model, tree, field->name, &frame))
            return last_error();
        if (field->item_size ? frame.itemsize != field->item_size
                             : frame.itemsize != sizeof(float) && frame.itemsize != sizeof(double))
            return wk_errorf(WK_UNSUPPORTED, "Treelite gives '%s' in unexpected items of %zu bytes",
                             field->name, frame.itemsize);
        if (field->extent == WK_TL_EACH && each == SIZE_MAX)
            each = frame.nitem;
        size_t expected = field->extent == WK_TL_ONE ? 1 : each;
        if (field->extent != WK_TL_ANY && frame.nitem != expected)
            return wk_errorf(WK_INVALID_ARG, "'%s' has %zu items; expected %zu", field->name,
                             frame.nitem, expected);
        *(wk_tl_array *)((char *)arrays + field->offset) =
            (wk_tl_array){frame.buf, frame.itemsize, frame.nitem};
    }
    return NULL;
}
