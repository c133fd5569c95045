#include "broker/protocols/openwire/java_text.h"
#include "broker/protocols/openwire/openwire.h"
#include "broker/protocols/openwire/outgoing.h"
#include "broker/protocols/openwire/primitives.h"
#include "broker/protocols/openwire/replay.h"
#include "broker/protocols/openwire/stored.h"
#include "common/memory.h"
#include "proto/client.pb-c.h"
#include "tests/unit/unit.h"

#define BYTES(literal) ((struct bytes){(const uint8_t *)(literal), sizeof(literal) - 1})
#define SAME(a, b) (bytes_compare(a, b) == 0)

#define FACE "\xf0\x9f\x98\x80"
#define JAVA_FACE "\xed\xa0\xbd\xed\xb8\x80"

static struct wire_command command;
static struct error err;

/* The bytes are the disk format: a persistent TextMessage "hi" to the queue q, with the id c:1:2:3. */
/* clang-format off */
static const char stored_text_message[] =
    "\1\34" "\0\0\0\0\0"                         /* layout, type, command id, response flag */
    "\0" "\1\144\1\0\1q" "\0\0"                  /* producer, destination, transaction, original destination */
    "\1\156\0" "\1\173\1\0\1c"                   /* message id, and in it the producer id */
    "\0\0\0\0\0\0\0\2" "\0\0\0\0\0\0\0\1"        /* value, session */
    "\0\0\0\0\0\0\0\3" "\0\0\0\0\0\0\0\0"        /* sequences */
    "\0\0" "\0\0\0\0" "\0\1"                     /* transaction, group, its sequence, correlation, persistent */
    "\0\0\0\0\0\0\0\0" "\4\0"                    /* expiry, priority, reply to */
    "\0\0\0\0\0\0\0\0" "\1\0\1t"                 /* timestamp, JMS type */
    "\1\0\0\0\6\0\0\0\2hi" "\0\0\0\0"            /* content, properties, attachment, target, compressed */
    "\0\0\0\0" "\0" "\0\0\0\0\0\0\0\0"           /* redeliveries, path, arrival */
    "\0\0\0\0"                                   /* user, bridged, droppable, cluster */
    "\0\0\0\0\0\0\0\0" "\0\0\0\0\0\0\0\0" "\0";  /* broker times, first of its group */
/* clang-format on */

static struct wire_command sample(void)
{
    struct wire_id producer = {TYPE_PRODUCER_ID, BYTES("c"), 1, 2};
    return (struct wire_command){
        .type = TYPE_TEXT_MESSAGE,
        .id = 7,
        .wants_response = true,
        .message = {.producer = producer,
                    .destination = {TYPE_QUEUE, BYTES("q")},
                    .transaction = {.type = TYPE_XA_TRANSACTION_ID, .global = BYTES("g")},
                    .id = {.type = TYPE_MESSAGE_ID, .producer = producer, .sequence = 3},
                    .is_persistent = true,
                    .priority = 4,
                    .jms_type = BYTES("t"),
                    .content = BYTES("\0\0\0\2hi")},
    };
}

static struct buffer encode(struct wire_command source, unsigned version)
{
    struct buffer out = {0};
    codec_encode(&(struct encoder){.out = &out, .version = version}, &source);
    return out;
}

static void a_stored_message_has_the_documented_bytes(void)
{
    struct buffer payload = {0};
    command = sample();
    command.message.transaction.type = TYPE_NULL;
    stored_write(&payload, &command);
    CU_ASSERT(SAME(buffer_bytes(&payload), BYTES(stored_text_message)));
    payload.data[0] = 2;
    stored_read(&command, buffer_bytes(&payload));
    CU_ASSERT(command.type == TYPE_BYTES_MESSAGE && command.message.content.size == payload.size);
    buffer_release(&payload);
}

static void each_version_reads_what_it_writes_and_no_part_of_it(void)
{
    for (unsigned version = OPENWIRE_OLDEST_VERSION; version <= OPENWIRE_NEWEST_VERSION; version++) {
        struct buffer out = encode(sample(), version);
        for (size_t size = 0; size < out.size; size++)
            CU_ASSERT_EQUAL(codec_decode(&command, (struct bytes){out.data, size}, version, &err),
                            ERR_INVALID);
        CU_ASSERT_EQUAL(codec_decode(&command, buffer_bytes(&out), version == 9 ? 10 : 9, &err), ERR_INVALID);
        CU_ASSERT_EQUAL_FATAL(codec_decode(&command, buffer_bytes(&out), version, &err), 0);
        struct buffer again = encode(command, version);
        CU_ASSERT(SAME(buffer_bytes(&again), buffer_bytes(&out)));
        CU_ASSERT(command.id == 7 && command.message.group.data == NULL);
        buffer_release(&again);
        buffer_release(&out);
    }
}

static void types_strings_and_nesting_are_checked(void)
{
    CU_ASSERT_EQUAL(codec_decode(&command, BYTES("\4\0\0\0\1\0\1\171\1\0\1c\0\0\0\0\0\0\0\1"), 12, &err), 0);
    CU_ASSERT(codec_decode(&command, BYTES("\4\0\0\0\1\0\1\144\1\0\1c"), 12, &err) != 0 &&
              strstr(err.text, "fit") != NULL);
    CU_ASSERT(codec_decode(&command, BYTES("\16\0\0\0\1\0\1\0\1\xff"), 12, &err) != 0 &&
              strstr(err.text, "UTF-8") != NULL);
    CU_ASSERT(codec_decode(&command, BYTES("\144\1\0\1q"), 12, &err) != 0);
    struct buffer inner = encode(sample(), 12);
    for (int depth = 0; depth < CODEC_DEPTH_MAX; depth++) {
        struct buffer outer = encode(
            (struct wire_command){.type = TYPE_MESSAGE, .message.attachment = buffer_bytes(&inner)}, 12);
        buffer_release(&inner);
        inner = outer;
    }
    CU_ASSERT(codec_decode(&command, buffer_bytes(&inner), 12, &err) != 0 &&
              strstr(err.text, "deeply") != NULL);
    buffer_release(&inner);
}

static void a_received_class_name_is_never_written_again(void)
{
    struct buffer out =
        encode((struct wire_command){.type = TYPE_MESSAGE_ACK, .ack.cause = {"any.Class", BYTES("why")}}, 12);
    CU_ASSERT_EQUAL(codec_decode(&command, buffer_bytes(&out), 12, &err), 0);
    CU_ASSERT(command.ack.cause.class_name == NULL && SAME(command.ack.cause.text, BYTES("why")));
    buffer_release(&out);
}

static bool converts(size_t (*convert)(uint8_t *, struct bytes), struct bytes from, struct bytes to)
{
    uint8_t out[64];
    return convert(NULL, from) == to.size && SAME(((struct bytes){out, convert(out, from)}), to);
}

static void text_crosses_between_the_two_encodings(void)
{
    CU_ASSERT(converts(java_text_to_utf8, BYTES("\xc0\x80\xc3\xa9" JAVA_FACE), BYTES("\0\xc3\xa9" FACE)));
    CU_ASSERT(converts(java_text_from_utf8, BYTES("\0\xc3\xa9" FACE), BYTES("\xc0\x80\xc3\xa9" JAVA_FACE)));
    CU_ASSERT(converts(java_text_to_utf8, BYTES("\xed\xa0\xbdx\xed\xb8\x80\xed\xa0\xbd"),
                       BYTES("?x?"
                             "?")));
    CU_ASSERT(converts(java_text_from_utf8, BYTES("\x80x\xe2\x82"),
                       BYTES("?x?"
                             "?")));
    CU_ASSERT(java_text_is_valid(BYTES(JAVA_FACE)) && !java_text_is_valid(BYTES("12345678" FACE)));
    CU_ASSERT(java_text_is_plain(BYTES("0123456789\xe2\x82\xac")) && !java_text_is_plain(BYTES("0123456\0")));
}

static void properties_are_checked_to_a_limited_depth(void)
{
    struct buffer map = {0};
    struct property property;
    CU_ASSERT(primitives_find(BYTES("\0\0\0\2\0\1a\2\xff\0\1b\3\0\xe9"), BYTES("b"), &property));
    CU_ASSERT(SAME(property.value.bytes, BYTES("\xc3\xa9")));
    CU_ASSERT_FALSE(primitives_are_valid(BYTES("\x7f\xff\xff\xff\0\1a\0")));
    CU_ASSERT_FALSE(primitives_are_valid(BYTES("\0\0\0\1\0\1a\16")));
    buffer_append(&map, "\0\0\0\1\0\1a", 7);
    for (int depth = 1; depth <= PROPERTY_DEPTH_MAX + 1; depth++) {
        buffer_append(&map, "\14\0\0\0\1\0", 6);
        CU_ASSERT_EQUAL(primitives_are_valid(buffer_bytes(&map)), depth <= PROPERTY_DEPTH_MAX);
        map.size--;
    }
    buffer_release(&map);
}

static void selectors_see_header_fields_and_properties(void)
{
    struct buffer map = {0};
    struct buffer payload = {0};
    struct arena arena = {0};
    const void *memo = NULL;
    primitives_begin(&map);
    primitives_add_text(&map, JAVA_FACE, JAVA_FACE);
    primitives_add_long(&map, "n", -5);
    command = sample();
    command.message.properties = buffer_bytes(&map);
    stored_write(&payload, &command);
#define LOOKUP(name) openwire_format.lookup(NULL, buffer_bytes(&payload), name, &arena, &memo)
    CU_ASSERT(SAME(LOOKUP("JMSMessageID").bytes, BYTES("c:1:2:3")) &&
              SAME(LOOKUP("JMSType").bytes, BYTES("t")));
    CU_ASSERT(SAME(LOOKUP(FACE).bytes, BYTES(FACE)) && LOOKUP("n").integer == -5);
    CU_ASSERT(LOOKUP("JMSCorrelationID").type == VALUE_NULL && LOOKUP("N").type == VALUE_NULL);
    arena_reset(&arena);
    buffer_release(&payload);
    buffer_release(&map);
}

/* Returns whether the body was left compressed. */
static bool convert_compressed(struct bytes content, size_t max_size, size_t *body_size)
{
    struct buffer payload = {0};
    uint32_t properties_size;
    command = (struct wire_command){.type = TYPE_MAP_MESSAGE,
                                    .message = {.content = content, .is_compressed = true}};
    stored_write(&payload, &command);
    struct blob *native = openwire_format.to_native(NULL, buffer_bytes(&payload), max_size, &properties_size);
    Native__Properties *properties = native__properties__unpack(NULL, properties_size, native->data);
    bool is_compressed = properties->compressed;
    *body_size = native->size - properties_size;
    native__properties__free_unpacked(properties, NULL);
    blob_unref(native);
    buffer_release(&payload);
    return is_compressed;
}

static void a_body_is_inflated_only_within_the_limit(void)
{
    struct bytes thousand_zeros =
        BYTES("\x78\x9c\x63\x60\x18\x05\xa3\x60\x14\x0c\x77\x00\x00\x03\xe8\x00\x01");
    size_t size;
    CU_ASSERT(!convert_compressed(thousand_zeros, 2000, &size) && size == 1000);
    CU_ASSERT(convert_compressed(thousand_zeros, 999, &size) && size == thousand_zeros.size);
    thousand_zeros.size -= 6;
    CU_ASSERT(convert_compressed(thousand_zeros, 2000, &size) && size == thousand_zeros.size);
}

static void only_blame_brings_a_message_near_the_clients_limit(void)
{
    static const uint32_t cases[][3] = {{0, 0, 1}, {2, 0, 2}, {50, 0, 3}, {50, 5, 8}, {5, 5, 5}};
    struct envelope envelope = {.format = FORMAT_OPENWIRE};
    struct delivery delivery = {
        .destination = {KIND_QUEUE, "", "q"}, .envelope = &envelope, .redelivered = true};
    delivery.payload = blob_copy(BYTES(stored_text_message));
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct outgoing outgoing;
        delivery.deliveries = cases[i][0];
        delivery.strikes = cases[i][1];
        outgoing_open(&outgoing, &delivery, &(struct outgoing_context){12, "broker", NULL});
        CU_ASSERT_EQUAL((uint32_t)outgoing.command.message.redeliveries, cases[i][2]);
        CU_ASSERT_PTR_EQUAL(outgoing.blob, delivery.payload);
        outgoing_close(&outgoing);
    }
    blob_unref(delivery.payload);
}

/* Whatever decodes must also survive storing and converting. */
static void changed_bytes_are_errors_or_messages(void)
{
    struct buffer map = {0};
    primitives_begin(&map);
    primitives_add_text(&map, "name", "text");
    struct wire_command source = sample();
    source.message.properties = buffer_bytes(&map);
    source.message.reply_to = source.message.destination;
    struct buffer out = encode(source, 12);
    for (size_t change = 0; change < out.size * 256; change++) {
        uint8_t *data = memory_copy(out.data, out.size);
        data[change / 256] = (uint8_t)change;
        if (codec_decode(&command, (struct bytes){data, out.size}, 12, &err) == 0 &&
            type_is_message(command.type)) {
            struct buffer payload = {0};
            uint32_t properties_size;
            stored_write(&payload, &command);
            blob_unref(openwire_format.to_native(NULL, buffer_bytes(&payload), MIB, &properties_size));
            buffer_release(&payload);
        }
        free(data);
    }
    buffer_release(&out);
    buffer_release(&map);
}

static void a_gap_in_command_ids_is_noticed(void)
{
    static const uint32_t ids[] = {10, 11, 14, 13, 3, 11, 16};
    struct replay replay = {0};
    for (size_t i = 0; i < COUNT_OF(ids); i++)
        replay_note(&replay, ids[i]);
    CU_ASSERT(replay_has_all(&replay, 10, 11) && !replay_has_all(&replay, 10, 14) &&
              !replay_has_all(&replay, 2, 3));
    replay_note(&replay, 12);
    CU_ASSERT(replay_has_all(&replay, 10, 14) && !replay_has_all(&replay, 10, 16) &&
              !replay_has_all(&replay, 14, 10));
    for (uint32_t id = 100; id < 100 + 2 * REPLAY_RUNS_MAX; id += 2)
        replay_note(&replay, id);
    CU_ASSERT(replay.count < REPLAY_RUNS_MAX && !replay_has_all(&replay, 10, 14));
    replay_release(&replay);
}

TESTS(TEST(a_stored_message_has_the_documented_bytes),
      TEST(each_version_reads_what_it_writes_and_no_part_of_it), TEST(types_strings_and_nesting_are_checked),
      TEST(a_received_class_name_is_never_written_again), TEST(text_crosses_between_the_two_encodings),
      TEST(properties_are_checked_to_a_limited_depth), TEST(selectors_see_header_fields_and_properties),
      TEST(a_body_is_inflated_only_within_the_limit),
      TEST(only_blame_brings_a_message_near_the_clients_limit), TEST(changed_bytes_are_errors_or_messages),
      TEST(a_gap_in_command_ids_is_noticed));
