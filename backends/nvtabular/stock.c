/* stock.c: see stock.h. */
#include "nvtabular/stock.h"

#include "base/file.h"
#include "base/sha256.h"

#include <stdio.h>

#define USUAL_FILE "model.py"
#define MAX_STOCK_SIZE (1 << 20)

/* The SHA-256 of each file that an export copies into a model as model.py. */
static const char *const stock_digests[] = {
    /* NVTabular 0.4.0 to 0.5.0 */
    "6178ad96e9edebf6257650fbbe398dc823c53298163c136c23de082397980804",
    /* NVTabular 0.4.0 */
    "e695d05ef02a36ee88c63e0b97c0559b6b5557c764987b95a3a8757542a48fd9",
    /* NVTabular 0.5.0 */
    "e3410f2ee9fdda1117972c374498145e5106caf4f3379077818ac8be22f94658",
    /* NVTabular 0.5.0 */
    "f0bbf7a659d3fcd1e0c8d640014a97a48e986c7d066d3411f73e8c2c1edf0aff",
    /* NVTabular 0.5.1 to 0.5.2 */
    "e008c2e31cfd64f76dff1b319e0e79a18a5851ff390ef666684c6a04095b3c05",
    /* NVTabular 0.5.1 to 0.5.2 */
    "b00d183eeb8547779a878bd6485a1dae2054dd650f7a37a80dfd57426df66767",
    /* NVTabular 0.5.1 to 0.5.2 */
    "717b4a84fa9af2b5d981b8358e41dc3d3a2d84102b2f06f857cea44f95e7bfa6",
    /* NVTabular 0.5.3 */
    "55b145a282f2f6222b49a7efb24673ba9140071d4d5c5a969285cc711ce809c9",
    /* NVTabular 0.5.3 */
    "cdcda39c539d08347d2b01e184b9917ed7194c365d6774ea3b6a78e5ff0142bd",
    /* NVTabular 0.5.3 */
    "06e36a1580a223c957860388dff27f850350260f6e92f656da5a71284e89fe9e",
    /* NVTabular 0.6.0 */
    "aadb82081ae18ade06084c8e87d82354480eade5ea96781ad23109ca4faf8e51",
    /* NVTabular 0.6.1 */
    "b53380126ba0d7ebd35cc42a8fac4b3c27919e5053046334428dc80edab138be",
    /* NVTabular 0.7.0 */
    "be1039bc78e1aec92a3ff4a30b3d878c857e2176bc2ea1869b0b5bb2f78ae05c",
    /* NVTabular 0.7.1 */
    "8341f5eaa8d78fc335cbb669e7ad900cf31b3bc8bdc45e1408aa3344a9aa0c64",
    /* NVTabular 0.8.0 */
    "f51c9fa4f668da2f43d100bb67fb64b6e0a98df85eeef5946419b1b8178bcdd6",
    /* NVTabular 0.9.0 */
    "fbd17ff27eb6ca37e36e5daa27d876222b8d09643db64146057f2f3c70df2c5b",
    /* NVTabular 0.10.0 */
    "8d50f9a80bf0ee4da6a849e744a6a79d490d4b2e3f16c43db49490d4c65d7636",
    /* NVTabular 0.11.0 */
    "617efb5df23b5251ebe829bee03dca4f1b48ea1c3ef08c8b32f72e5fb84a0f59",
    /* NVTabular 1.0.0 to 1.2.2 */
    "752af4aaa1bf2ebed144062d02f86387f47ee1fb3607a2b0c55cbdebb8b59e5e",
    /* NVTabular 1.3.0 to 1.3.2 */
    "9e08eedb34544c6d6c1ccff9379d1ec50db4e4c3d50e95b6d7759f05869ba961",
    /* NVTabular 1.3.3 to 23.05.00 */
    "5997b51e9322b08c9cd18097f091c04c26b137296ed9f9014708f1a2d5fd459f",
    /* Merlin Systems 0.0.1 to 0.3.0 */
    "eb1974028734d456008d4560c151843eaf59fbd494ec6084ee9c6b123cf40e72",
    /* Merlin Systems 0.4.0 to 0.8.0 */
    "70d921b54e8a237c3185b0419600d738b28dca5e7504b37a3c44b07050b613d3",
    /* Merlin Systems 0.9.0 */
    "9b58207ec2447b0c2ec7282effa0ccf65de94a496dbb4a3fa93a1585c5102877",
    /* Merlin Systems 23.02.00 */
    "698fca4ba4ab6aab1419c3d86587051c88f5c7d64fa849d6c0e7ec2e83aecac0",
    /* Merlin Systems 23.04.00 */
    "f7b9cfdc1a091dbc0a762ccc3c557a4c4ecdfd635337847aa79191829c47322f",
    /* Merlin Systems 23.05.00 to 23.08.00 */
    "f9adee4755d6dde5638f104d899f7d56dbab4812fea0db8e0b3a10601520bc9e",
};

static const char *const stock_modules[] = {
    "",
    "nvtabular.inference.triton.model",
    "nvtabular.inference.triton.workflow_model",
    "merlin.systems.triton.workflow_model",
    "merlin.systems.triton.models.workflow_model",
};

static bool is_among(const char *text, const char *const *texts, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (strcmp(text, texts[i]) == 0)
            return true;
    return false;
}

static wk_error *check_file(const char *path)
{
    wk_buf bytes = {0};
    wk_error *unread = wk_file_read(path, MAX_STOCK_SIZE, &bytes);
    wk_digest digest = wk_sha256(wk_buf_str(&bytes));
    char digits[2 * WK_SHA256_BYTES + 1];
    for (size_t i = 0; i < WK_SHA256_BYTES; i++)
        snprintf(digits + 2 * i, 3, "%02x", (unsigned char)digest.bytes[i]);
    wk_buf_fini(&bytes);
    wk_error *err = NULL;
    if (unread)
        err = wk_errorf(WK_UNSUPPORTED, "%s", unread->message);
    else if (!is_among(digits, stock_digests, WK_COUNT_OF(stock_digests)))
        err = wk_errorf(WK_UNSUPPORTED, "'%s' is not NVTabular's stock file (its SHA-256 is %s)",
                        path, digits);
    wk_error_free(unread);
    return err;
}

wk_error *wk_nvt_check_stock(const wk_hosted_model *model, const char *folder)
{
    const json_t *parameters = json_object_get(model->config, "parameters");
    const char *module = wk_json_text(json_object_get(parameters, "python_module"), "string_value");
    if (!is_among(module, stock_modules, WK_COUNT_OF(stock_modules)))
        return wk_errorf(WK_UNSUPPORTED, "its python_module '%s' is not one of NVTabular's",
                         module);
    const char *name = wk_json_text(model->config, "default_model_filename");
    name = *name ? name : USUAL_FILE;
    /* Without the file, something else has to say that the model is NVTabular's. */
    bool is_python = strcmp(wk_json_text(model->config, "backend"), "python") == 0;
    bool needs_file = strcmp(name, USUAL_FILE) != 0 || (is_python && !*module);
    char *path = wk_strf("%s/%s", folder, name);
    if (!path)
        return wk_error_no_memory();
    wk_error *err = needs_file || !wk_path_is_absent(path) ? check_file(path) : NULL;
    free(path);
    return err;
}
