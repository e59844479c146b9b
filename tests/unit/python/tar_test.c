/* tar_test.c: the reader of tar archives, on sound ones and on every kind of damage. */
#include "base/buf.h"
#include "python/host/tar.h"
#include "support.h"

#include <stdio.h>

#define BLOCK ((size_t)512)
#define SIZE_AT 124
#define CHECKSUM_AT 148
#define PREFIX_AT 345

static void seal(char *head)
{
    unsigned sum = 0;
    memset(head + CHECKSUM_AT, ' ', 8);
    for (size_t i = 0; i < BLOCK; i++)
        sum += (unsigned char)head[i];
    snprintf(head + CHECKSUM_AT, 8, "%06o", sum);
}

static void add_zeros(wk_buf *archive, size_t count)
{
    while (count--)
        wk_buf_add_char(archive, '\0');
}

/* Returns the header, which lasts until the next one is added. text is a link's target, or data. */
static char *add(wk_buf *archive, char type, const char *name, const char *text)
{
    bool is_link = type == '1' || type == '2';
    unsigned size = is_link ? 0 : (unsigned)strlen(text);
    char head[BLOCK] = {[156] = type};
    memcpy(head, name, strnlen(name, 100));
    snprintf(head + 100, 8, "%07o", 0755);
    snprintf(head + SIZE_AT, 12, "%011o", size);
    snprintf(head + 136, 12, "%011o", 1000);
    snprintf(head + 157, 100, "%s", is_link ? text : "");
    snprintf(head + 257, 6, "ustar");
    seal(head);
    size_t start = archive->len;
    wk_buf_add(archive, head, BLOCK);
    wk_buf_add(archive, text, size);
    add_zeros(archive, -archive->len % BLOCK);
    return archive->ptr + start;
}

static wk_error *from_memory(void *argument, void *bytes, size_t size, size_t *filled)
{
    wk_str *rest = argument;
    *filled = WK_MIN(size, rest->len);
    memcpy(bytes, rest->ptr, *filled);
    *rest = (wk_str){rest->ptr + *filled, rest->len - *filled};
    return NULL;
}

/* A line for each member, with no more than the first five bytes of its data. */
static wk_error *list(wk_str rest, wk_buf *listing)
{
    wk_tar tar = {.input = from_memory, .argument = &rest};
    for (wk_tar_member member;;) {
        char data[5];
        size_t filled = 0;
        WK_TRY(wk_tar_next(&tar, &member));
        if (member.kind == WK_TAR_END)
            return NULL;
        WK_TRY(wk_tar_read(&tar, data, sizeof data, &filled));
        wk_buf_addf(listing, "%c %o %d %s=%s%.*s\n", "-fdsh"[member.kind], member.mode,
                    (int)member.modified_s, member.name, member.target, (int)filled, data);
    }
}

static wk_error *check(wk_str archive)
{
    wk_buf listing = {0};
    wk_error *err = list(archive, &listing);
    wk_buf_fini(&listing);
    return err;
}

static wk_buf of_every_form(void)
{
    wk_buf archive = {0};
    add(&archive, 'g', "global", "13 comment=x\n");
    add(&archive, '5', "bin", "");
    add(&archive, '0', "bin/a", "longer than is read");
    add(&archive, '\0', "old/", "");
    add(&archive, '2', "soft", "/usr/bin");
    add(&archive, 'L', "@LongLink", "gnu/name");
    add(&archive, 'K', "@LongLink", "gnu/target");
    add(&archive, '1', "short", "short");
    add(&archive, 'x', "pax", "16 path=a b=c\nd\n14 mtime=7.25\n9 size=2\n11 other=1\n");
    add(&archive, '0', "short", "xyz");
    char *head = add(&archive, '0', "name", "abc");
    snprintf(head + PREFIX_AT, 155, "pre/fix");
    memset(head + SIZE_AT, 0, 12);
    head[SIZE_AT] = (char)0x80;
    head[SIZE_AT + 11] = 3;
    seal(head);
    add_zeros(&archive, BLOCK);
    return archive;
}

static void every_form_is_read(void **state)
{
    (void)state;
    wk_buf archive = of_every_form();
    wk_buf listing = {0};
    assert_ok(list(wk_buf_str(&archive), &listing));
    assert_string_equal(wk_buf_text(&listing), "d 755 1000 bin=\n"
                                               "f 755 1000 bin/a=longe\n"
                                               "d 755 1000 old/=\n"
                                               "s 755 1000 soft=/usr/bin\n"
                                               "h 755 1000 gnu/name=gnu/target\n"
                                               "f 755 7 a b=c\nd=xy\n"
                                               "f 755 1000 pre/fix/name=abc\n");
    wk_buf_fini(&listing);
    wk_buf_fini(&archive);
}

static void a_name_may_fill_its_fields(void **state)
{
    (void)state;
    wk_buf archive = {0};
    char *head = add(&archive, '0', "", "");
    memset(head, 'n', 100);
    memset(head + PREFIX_AT, 'p', BLOCK - PREFIX_AT);
    seal(head);
    wk_str rest = wk_buf_str(&archive);
    wk_tar tar = {.input = from_memory, .argument = &rest};
    wk_tar_member member;
    assert_ok(wk_tar_next(&tar, &member));
    assert_int_equal(strlen(member.name), 155 + 1 + 100);
    wk_buf_fini(&archive);
}

static void an_archive_cut_anywhere_is_refused(void **state)
{
    (void)state;
    wk_buf archive = of_every_form();
    for (size_t length = BLOCK; length < archive.len; length += 7)
        assert_error(check((wk_str){archive.ptr, length}), WK_INVALID_ARG, "cut short");
    assert_error(check((wk_str){archive.ptr, 3 * BLOCK}), WK_INVALID_ARG, "after 1536 bytes");
    assert_error(check(WK_STR("")), WK_INVALID_ARG, "after 0 bytes");
    wk_buf_fini(&archive);
}

/* Takes the archive. */
static void assert_refused(wk_buf *archive, wk_code code, const char *part)
{
    add_zeros(archive, BLOCK);
    assert_error(check(wk_buf_str(archive)), code, part);
    wk_buf_fini(archive);
}

static void a_bad_pax_record_is_refused(void **state)
{
    (void)state;
    static const char *const records[] = {
        "0 path=a\n",
        "2 \n",
        "99 path=a\n",
        "8 path=a\n",
        "path=a\n",
        "1",
        "-9 path=a\n",
        "9 size=x\n",
        "11 size=-1\n",
        " ",
        "18446744073709551625 path=a\n",
        "29 size=99999999999999999999\n",
    };
    for (size_t i = 0; i < WK_COUNT_OF(records); i++) {
        wk_buf archive = {0};
        add(&archive, 'x', "pax", records[i]);
        add(&archive, '0', "a", "");
        assert_refused(&archive, WK_INVALID_ARG, "damaged");
    }
}

static void a_bad_header_is_refused(void **state)
{
    (void)state;
    wk_buf archive = {0};
    add(&archive, '0', "a", "");
    add(&archive, '0', "b", "")[0] = 'c';
    assert_refused(&archive, WK_INVALID_ARG, "wrong checksum before byte 1024");

    static const struct {
        char type;
        const char *size, *part;
    } sizes[] = {
        {'0', "0000000009", "not a number"},
        {'0', "\x80\x01\x01\x01\x01\x01\x01\x01\x01\x01\x01\x01", "not a number"},
        {'0', "\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff", "not a number"},
        {'0', "777777777777", "cut short"},
        {'L', "777777777777", "larger than 1 MiB"},
    };
    for (size_t i = 0; i < WK_COUNT_OF(sizes); i++) {
        char *head = add(&archive, sizes[i].type, "a", "");
        memcpy(head + SIZE_AT, sizes[i].size, strlen(sizes[i].size));
        seal(head);
        assert_refused(&archive, WK_INVALID_ARG, sizes[i].part);
    }

    char name[PATH_MAX + 1] = {0};
    memset(name, 'n', PATH_MAX);
    add(&archive, 'L', "@LongLink", name);
    assert_refused(&archive, WK_INVALID_ARG, "too long");
    add(&archive, 'x', "pax", "12 path=a.b\n")[BLOCK + 9] = '\0';
    assert_refused(&archive, WK_INVALID_ARG, "NUL");
    add(&archive, 'L', "@LongLink", "name");
    assert_refused(&archive, WK_INVALID_ARG, "has no member");
    add(&archive, '3', "tty", "");
    assert_refused(&archive, WK_UNSUPPORTED, "'tty' is not a file");
    add(&archive, 'x', "pax", "22 GNU.sparse.major=1\n");
    add(&archive, '0', "holes", "");
    assert_refused(&archive, WK_UNSUPPORTED, "sparse");
    wk_buf_add_text(&archive, "\3757zXZ");
    assert_refused(&archive, WK_INVALID_ARG, "compressed with xz");
}

/* Headers are sealed again, so that the damage gets past the checksum. */
static void random_damage_is_read_or_refused(void **state)
{
    (void)state;
    wk_buf sound = of_every_form();
    char *copy = malloc(sound.len);
    unsigned seed = 1;
    size_t refused = 0;
    const size_t rounds = 2000;
    for (size_t round = 0; round < rounds; round++) {
        memcpy(copy, sound.ptr, sound.len);
        for (int i = 0; i < 4; i++) {
            char *block = copy + (size_t)rand_r(&seed) % (sound.len / BLOCK) * BLOCK;
            bool is_header = block[CHECKSUM_AT];
            char byte = (char)(i % 2 ? rand_r(&seed) : '0' + rand_r(&seed) % 10);
            block[rand_r(&seed) % (is_header ? 160 : 50)] = byte;
            if (is_header)
                seal(block);
        }
        wk_error *err = check((wk_str){copy, sound.len});
        assert_true(!err || err->code == WK_INVALID_ARG || err->code == WK_UNSUPPORTED);
        refused += err != NULL;
        wk_error_free(err);
    }
    assert_in_range(refused, 1, rounds - 1);
    free(copy);
    wk_buf_fini(&sound);
}

static void lack_of_memory_is_an_error(void **state)
{
    (void)state;
    wk_buf archive = {0};
    add(&archive, 'L', "@LongLink", "name");
    fail_allocation(0);
    assert_error(check(wk_buf_str(&archive)), WK_UNAVAILABLE, "out of memory");
    assert_true(allocation_failed());
    wk_buf_fini(&archive);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_form_is_read),
        cmocka_unit_test(a_name_may_fill_its_fields),
        cmocka_unit_test(an_archive_cut_anywhere_is_refused),
        cmocka_unit_test(a_bad_pax_record_is_refused),
        cmocka_unit_test(a_bad_header_is_refused),
        cmocka_unit_test(random_damage_is_read_or_refused),
        cmocka_unit_test(lack_of_memory_is_an_error),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
