#include "common/address.h"
#include "common/chain.h"
#include "common/crc.h"
#include "common/folder.h"
#include "common/id_table.h"
#include "common/recycler.h"
#include "common/text.h"
#include "common/units.h"
#include "tests/unit/unit.h"

static struct error err;

static void sizes_and_durations_are_read_as_people_write_them(void)
{
    static const char *const sizes[] = {"67108864", "64MiB", "64 MB", "64m", "65536 KiB", "64.0Mi"};
    static const char *const bad_sizes[] = {"",       "-1",   "MiB",          "1.000",
                                            "64 MBs", "1,5G", "99999999999T", "1e6"};
    uint64_t value;
    for (size_t i = 0; i < COUNT_OF(sizes); i++)
        CU_ASSERT(units_parse_size(sizes[i], &value, &err) == 0 && value == 64 * MIB);
    for (size_t i = 0; i < COUNT_OF(bad_sizes); i++)
        CU_ASSERT_EQUAL(units_parse_size(bad_sizes[i], &value, &err), ERR_INVALID);
    CU_ASSERT(units_parse_duration("1.5s", &value, &err) == 0 && value == 1500);
    CU_ASSERT(units_parse_duration("2 min", &value, &err) == 0 && value == 120000);
    CU_ASSERT(units_parse_duration("7d", &value, &err) == 0 && value == 604800000);
    CU_ASSERT(units_parse_duration("0", &value, &err) == 0 && value == 0);
    CU_ASSERT_EQUAL(units_parse_duration("5", &value, &err), ERR_INVALID);
}

static void addresses_round_trip(void)
{
    struct address_list list;
    char text[ADDRESS_TEXT_MAX];
    CU_ASSERT_EQUAL_FATAL(address_parse_list(&list, "a.example, 127.0.0.2:1,::1 [::2]:7", 9876, &err), 0);
    CU_ASSERT_EQUAL_FATAL(list.count, 4);
    CU_ASSERT_STRING_EQUAL(address_format(text, &list.items[0]), "a.example:9876");
    CU_ASSERT_STRING_EQUAL(address_format(text, &list.items[1]), "127.0.0.2:1");
    CU_ASSERT_STRING_EQUAL(address_format(text, &list.items[2]), "[::1]:9876");
    CU_ASSERT_STRING_EQUAL(address_format(text, &list.items[3]), "[::2]:7");
    static const char *const bad[] = {"a:0",   "a:65536", "a:",  ":1",
                                      "1.2.3", "tcp://a", "a,A", "a,b,c,d,e,f,g,h"};
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        CU_ASSERT_NOT_EQUAL(address_parse_list(&list, bad[i], 9876, &err), 0);
}

static void escaped_text_cannot_forge_a_line(void)
{
    char out[64];
    text_escape(out, sizeof out, "a\nb\033[2J \xc3\xa9 \xff \xc2\x9b");
    CU_ASSERT_STRING_EQUAL(out, "a\\x0ab\\x1b[2J \xc3\xa9 \\xff \\xc2\\x9b");
    text_escape(out, 4, "ab\xe2\x82\xac");
    CU_ASSERT_STRING_EQUAL(out, "ab");
    CU_ASSERT_TRUE(text_is_printable("abc", 3));
    CU_ASSERT_FALSE(text_is_printable("abcd", 3));
    CU_ASSERT_FALSE(text_is_printable("\xc0\x80", 3));
}

static void crc_is_crc32c_and_can_be_continued(void)
{
    CU_ASSERT_EQUAL(crc_update(0, "123456789", 9), 0xe3069283);
    CU_ASSERT_EQUAL(crc_update(crc_update(0, "1234", 4), "56789", 5), 0xe3069283);
}

static void chain_keeps_order_across_moves_and_shares_large_blobs(void)
{
    struct chain from = {0};
    struct chain to = {0};
    struct blob *large = blob_new(10000);
    memset(large->data, 'x', large->size);
    put_bytes(chain_extend(&from, 3), "abc", 3);
    chain_move(&to, &from, 2);
    put_bytes(chain_extend(&to, 1), "-", 1);
    chain_add_blob(&from, large);
    CU_ASSERT_EQUAL(large->references, 2);
    chain_move(&to, &from, 3);
    struct iovec vectors[8];
    struct buffer joined = {0};
    for (size_t i = 0, count = chain_peek(&to, vectors, COUNT_OF(vectors)); i < count; i++)
        buffer_append(&joined, vectors[i].iov_base, vectors[i].iov_len);
    CU_ASSERT(bytes_compare(buffer_bytes(&joined), (struct bytes){(const uint8_t *)"ab-cxx", 6}) == 0);
    chain_drop(&to, to.size);
    chain_drop(&from, 9998);
    CU_ASSERT_EQUAL(large->references, 1);
    blob_unref(large);
    buffer_release(&joined);
}

static void chain_separates_pieces_wherever_it_is_cut_and_counts_a_blob_once(void)
{
    static const char expected[] = "abc--------def--------";
    struct blob *large = blob_new(CHAIN_COUNTS_ABOVE + 1);
    put_bytes(large->data, "xabcdef", 7);
    for (size_t cut = 0; cut < strlen(expected); cut++) {
        size_t tally = 0;
        struct chain from = {.tally = &tally};
        struct chain to = {.tally = &tally};
        struct buffer joined = {0};
        chain_add_pieces(&from, large, (struct bytes){large->data + 1, 6}, 3, (const uint8_t *)"--------");
        chain_move(&to, &from, cut);
        chain_move(&to, &from, from.size);
        CU_ASSERT_EQUAL(tally, large->size);
        for (struct iovec run; chain_peek(&to, &run, 1) == 1; chain_drop(&to, MINIMUM(run.iov_len, 2U)))
            buffer_append(&joined, run.iov_base, MINIMUM(run.iov_len, 2U));
        CU_ASSERT(bytes_compare(buffer_bytes(&joined), bytes_of_text(expected)) == 0);
        CU_ASSERT_EQUAL(tally, 0);
        buffer_release(&joined);
    }
    blob_unref(large);
}

static void overwrite(const char *name, uint64_t offset)
{
    char path[DISK_PATH_MAX];
    struct file *file;
    CU_ASSERT_EQUAL_FATAL(file_open(&file, disk_path(path, test_folder(), "%s", name), FILE_WRITE, &err), 0);
    CU_ASSERT_EQUAL(file_write(file, offset, "?", 1, &err), 0);
    file_close(file);
}

static void sealed_file_survives_one_damaged_copy_and_refuses_a_newer_format(void)
{
    struct sealed_format format = {"TESTFILE", 2};
    struct sealed_format older = {"TESTFILE", 1};
    struct buffer out = {0};
    CU_ASSERT_EQUAL(
        sealed_file_write(test_folder(), "f", &format, (struct bytes){(const uint8_t *)"hello", 5}, &err), 0);
    CU_ASSERT_EQUAL(sealed_file_read(test_folder(), "f", &older, &out, &err), ERR_INVALID);
    overwrite("f", 17);
    CU_ASSERT_EQUAL_FATAL(sealed_file_read(test_folder(), "f", &format, &out, &err), 0);
    CU_ASSERT(out.size == 5 && memcmp(out.data, "hello", 5) == 0);
    for (uint64_t copy = 1; copy <= 3; copy++) {
        sealed_file_mend(test_folder(), "f");
        overwrite("f", copy % 2 * DISK_BLOCK_SIZE + 17);
        CU_ASSERT_EQUAL(sealed_file_read(test_folder(), "f", &format, &out, &err), 0);
    }
    overwrite("f", 17);
    CU_ASSERT_EQUAL(sealed_file_read(test_folder(), "f", &format, &out, &err), ERR_DAMAGED);
    buffer_release(&out);
}

static void a_strangers_folder_is_left_untouched(void)
{
    struct sealed_format format = {"TESTFILE", 1};
    struct buffer identity = {0};
    struct file *lock;
    overwrite("thesis.txt", 0);
    CU_ASSERT_EQUAL(folder_claim(test_folder(), &format, &lock, &identity, &err), ERR_INVALID);
    CU_ASSERT_PTR_NOT_NULL(strstr(err.text, "thesis.txt"));
    CU_ASSERT_EQUAL(test_folder_count(), 1);
}

static void readers_share_a_folders_lock_and_keep_a_writer_out(void)
{
    struct file *locks[5];
    CU_ASSERT_EQUAL(folder_lock(test_folder(), FILE_WRITE, &locks[0], &err), 0);
    CU_ASSERT_EQUAL(folder_lock(test_folder(), FILE_READ, &locks[1], &err), ERR_BUSY);
    file_close(locks[0]);
    CU_ASSERT_EQUAL(folder_lock(test_folder(), FILE_READ, &locks[2], &err), 0);
    CU_ASSERT_EQUAL(folder_lock(test_folder(), FILE_READ, &locks[3], &err), 0);
    CU_ASSERT_EQUAL(folder_lock(test_folder(), FILE_WRITE, &locks[4], &err), ERR_BUSY);
    for (size_t i = 1; i < COUNT_OF(locks); i++)
        file_close(locks[i]);
}

static void id_table_finds_its_items_as_it_grows_and_shrinks(void)
{
    static struct id_node nodes[100000];
    struct id_table table = {0};
    size_t wrong = 0;
    size_t from = 0;
    size_t left = 0;
    CU_ASSERT_PTR_NULL(id_table_find(&table, 0));
    for (size_t i = 0; i < COUNT_OF(nodes); i++)
        id_table_add(&table, &nodes[i], i << 20);
    size_t most_buckets = table.bucket_count;
    for (size_t i = 0; i < COUNT_OF(nodes); i++)
        if (i % 100 != 0)
            id_table_remove(&table, &nodes[i]);
    id_table_add(&table, &nodes[1], 1 << 20);
    for (size_t i = 0; i < COUNT_OF(nodes); i++)
        wrong += id_table_find(&table, i << 20) != (i % 100 == 0 || i == 1 ? &nodes[i] : NULL);
    CU_ASSERT(wrong == 0 && table.bucket_count < most_buckets);
    for (struct id_node *node; (node = id_table_any(&table, &from)) != NULL; left++)
        id_table_remove(&table, node);
    CU_ASSERT_EQUAL(left, 1001);
    id_table_release(&table);
}

static void recycler_keeps_no_more_than_it_may(void)
{
    void *blocks[3];
    recycler_reset(2 * (size_t)RECYCLED_SIZE_MAX);
    for (size_t i = 0; i < COUNT_OF(blocks); i++)
        blocks[i] = recycler_take(RECYCLED_SIZE_MAX - i);
    for (size_t i = 0; i < COUNT_OF(blocks); i++)
        recycler_give(blocks[i], RECYCLED_SIZE_MAX - i);
    void *again = recycler_take(RECYCLED_SIZE_MAX);
#ifdef __SANITIZE_ADDRESS__ /* under which it keeps nothing */
    CU_ASSERT_EQUAL(recycler.room, 0);
#else
    CU_ASSERT_PTR_EQUAL(again, blocks[1]);
#endif
    memset(again, 0, RECYCLED_SIZE_MAX);
    free(again);
    recycler_reset(0);
}

TESTS(TEST(id_table_finds_its_items_as_it_grows_and_shrinks), TEST(recycler_keeps_no_more_than_it_may),
      TEST(sizes_and_durations_are_read_as_people_write_them), TEST(addresses_round_trip),
      TEST(escaped_text_cannot_forge_a_line), TEST(crc_is_crc32c_and_can_be_continued),
      TEST(chain_keeps_order_across_moves_and_shares_large_blobs),
      TEST(chain_separates_pieces_wherever_it_is_cut_and_counts_a_blob_once),
      TEST(sealed_file_survives_one_damaged_copy_and_refuses_a_newer_format),
      TEST(a_strangers_folder_is_left_untouched), TEST(readers_share_a_folders_lock_and_keep_a_writer_out));
