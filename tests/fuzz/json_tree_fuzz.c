/* json_tree_fuzz.c: the reader that is linked in place of jansson's. It must accept what jansson's
 * own accepts, and give the same tree. An input is a byte of flags and the text. */
#include "fuzz.h"

#include <jansson.h>

#define FLAGS (JSON_REJECT_DUPLICATES | JSON_DECODE_ANY | JSON_DECODE_INT_AS_REAL | JSON_ALLOW_NUL)

/* NOLINTBEGIN: the linker chooses these names. */
__typeof__(json_loadb) __real_json_loadb;
__typeof__(json_dumps) __real_json_dumps;
#define load_by_jansson __real_json_loadb
#define dump_by_jansson __real_json_dumps
/* NOLINTEND */

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    wk_str text = fuzz_input(data, size);
    size_t flags = fuzz_take_byte(&text) & FLAGS;
    json_error_t error;
    json_t *ours = json_loadb(text.ptr, text.len, flags, &error);
    json_t *theirs = load_by_jansson(text.ptr, text.len, flags, NULL);
    /* jansson passes over a NUL that follows a number or a word, which is not JSON. */
    if (ours || !memchr(text.ptr, '\0', text.len))
        FUZZ_CHECK(!ours == !theirs);
    if (ours) {
        char *our_text = json_dumps(ours, JSON_ENCODE_ANY);
        char *their_text = dump_by_jansson(theirs, JSON_ENCODE_ANY);
        FUZZ_CHECK(our_text && their_text);
        fuzz_same(wk_str_of(our_text), wk_str_of(their_text));
        free(our_text);
        free(their_text);
    } else {
        FUZZ_CHECK(error.text[0] && error.position >= 0 && (size_t)error.position <= text.len);
    }
    json_decref(ours);
    json_decref(theirs);
    return 0;
}
