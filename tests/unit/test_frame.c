#include "proto/client.pb-c.h"
#include "proto/frame.h"
#include "tests/unit/unit.h"

static struct arena arena;
static struct frame frame;
static struct error err;

/* The bytes are the format: a Send with sequence 5 to "q", and the body "hi". */
static const uint8_t send_frame[] = {5, 0, 0, 5, 0, 0, 0, 2, 0x08, 5, 0x1a, 1, 'q', 'h', 'i'};

static int read_frame(const uint8_t *data, size_t size, size_t max_body_size)
{
    return frame_read(&frame, &native_protocol, (struct bytes){data, size}, max_body_size, &arena, &err);
}

static void a_frame_has_the_documented_bytes(void)
{
    uint8_t out[sizeof send_frame];
    Native__Send send = NATIVE__SEND__INIT;
    send.sequence = 5;
    send.name = "q";
    CU_ASSERT_EQUAL_FATAL(frame_head_size(&send) + 2, sizeof out);
    put_bytes(frame_write_head(out, NATIVE__TYPE__SEND, &send, 2), "hi", 2);
    CU_ASSERT(memcmp(out, send_frame, sizeof out) == 0);
    CU_ASSERT_EQUAL_FATAL(read_frame(send_frame, sizeof send_frame, 2), 0);
    CU_ASSERT_STRING_EQUAL(((const Native__Send *)frame.header)->name, "q");
    CU_ASSERT(frame.size == sizeof send_frame && frame.body.size == 2 && frame.body.data[1] == 'i');
}

static void every_prefix_of_a_frame_is_incomplete(void)
{
    for (size_t size = 0; size < sizeof send_frame; size++) {
        CU_ASSERT_EQUAL(read_frame(send_frame, size, 2), ERR_BUSY);
        CU_ASSERT_EQUAL(frame.size, size < FRAME_PREFIX_SIZE ? FRAME_PREFIX_SIZE : sizeof send_frame);
    }
}

static void false_claims_fail_on_the_prefix_alone(void)
{
    CU_ASSERT_EQUAL(read_frame((uint8_t[]){5, 0, 0, 0, 255, 255, 255, 255}, 8, MIB), ERR_LIMIT);
    CU_ASSERT_EQUAL(read_frame((uint8_t[]){5, 255, 255, 255, 0, 0, 0, 0}, 8, MIB), ERR_INVALID);
    CU_ASSERT_EQUAL(read_frame((uint8_t[]){1, 0, 0, 0, 0, 0, 0, 1}, 8, MIB), ERR_INVALID);
    CU_ASSERT_EQUAL(read_frame((uint8_t[]){0, 0, 0, 0, 0, 0, 0, 0}, 8, MIB), ERR_INVALID);
    CU_ASSERT_EQUAL(read_frame((uint8_t[]){200, 0, 0, 0, 0, 0, 0, 0}, 8, MIB), ERR_INVALID);
    CU_ASSERT_EQUAL(read_frame((uint8_t[]){5, 0, 0, 2, 0, 0, 0, 0, 0x1a, 0x7f}, 10, MIB), ERR_INVALID);
    CU_ASSERT_EQUAL(arena.total, 0);
}

static void the_newest_shared_version_is_chosen(void)
{
    struct protocol newer = {"client", 'C', 1, 3, NULL, 0};
    uint8_t preamble[PREAMBLE_SIZE];
    uint16_t version;
    preamble_write(preamble, &newer);
    CU_ASSERT(memcmp(preamble, "\x89TQC\0\1\0\3", sizeof preamble) == 0);
    CU_ASSERT(preamble_read(preamble, &native_protocol, &version, &err) == 0 && version == 1);
    CU_ASSERT_EQUAL(preamble_read(preamble, &cluster_protocol, &version, &err), ERR_INVALID);
    newer.oldest_version = 2;
    preamble_write(preamble, &newer);
    CU_ASSERT_EQUAL(preamble_read(preamble, &native_protocol, &version, &err), ERR_INVALID);
    CU_ASSERT_PTR_NOT_NULL(strstr(err.text, "versions 2 to 3"));
}

TESTS(TEST(a_frame_has_the_documented_bytes), TEST(every_prefix_of_a_frame_is_incomplete),
      TEST(false_claims_fail_on_the_prefix_alone), TEST(the_newest_shared_version_is_chosen));
