/* The formats by which a client's address and its fire-and-forget sends reach a master. */
#include "broker/session/salvage.h"
#include "common/os/proxy_header.h"
#include "tests/unit/unit.h"

#define BYTES(literal) ((struct bytes){(const uint8_t *)(literal), sizeof(literal) - 1})
#define BINARY "\r\n\r\n\0\r\nQUIT\n"

static struct error err;

static bool is_in(const char *networks, const char *host)
{
    struct network_list list;
    struct ip ip;
    CU_ASSERT_FATAL(network_list_parse(&list, networks, &err) == 0 && ip_parse(&ip, host));
    return network_list_has(&list, ip);
}

static void networks_have_the_addresses_under_their_prefix(void)
{
    struct network_list list;
    CU_ASSERT(is_in("10.0.0.1, 10.2.0.0/15", "10.3.255.1") && !is_in("10.0.0.1, 10.2.0.0/15", "10.4.0.1"));
    CU_ASSERT(is_in("10.0.0.1", "::ffff:10.0.0.1") && !is_in("10.0.0.1", "10.0.0.2"));
    CU_ASSERT(is_in("fd00::/8", "fd12::1") && !is_in("0.0.0.0/0", "fd12::1") && !is_in("", "10.0.0.1"));
    const char *const bad[] = {"balancer", "10.0.0.0/33", "10.0.0.0/", "::/129", "10.0.0.0/4294967304"};
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        CU_ASSERT_EQUAL(network_list_parse(&list, bad[i], &err), ERR_INVALID);
}

static void expect_header(struct bytes header, const char *client)
{
    struct buffer data = {0};
    struct address found;
    char text[ADDRESS_TEXT_MAX];
    size_t size;
    buffer_append(&data, header.data, header.size);
    buffer_append(&data, "\r\nmore", 6);
    for (size_t part = 1; part < header.size; part++)
        CU_ASSERT_EQUAL(proxy_header_read((struct bytes){data.data, part}, &size, &found, &err), ERR_BUSY);
    CU_ASSERT(proxy_header_read(buffer_bytes(&data), &size, &found, &err) == 0 && size == header.size);
    CU_ASSERT_STRING_EQUAL(address_format(text, &found), client);
    buffer_release(&data);
}

static void a_proxy_header_names_its_client_and_ends_where_it_says(void)
{
    expect_header(BYTES("PROXY TCP4 192.0.2.1 192.0.2.2 4711 5672\r\n"), "192.0.2.1:4711");
    expect_header(BYTES("PROXY TCP6 2001:DB8::1 ::1 4711 5672\r\n"), "[2001:db8::1]:4711");
    expect_header(BYTES("PROXY UNKNOWN\r\n"), "");
    expect_header(BYTES(BINARY "\x21\x11\0\x0f\xc0\0\2\1\xc0\0\2\2\x12\x67\x16\x28\4\0\0"), "192.0.2.1:4711");
    expect_header(BYTES(BINARY "\x20\0\0\0"), "");
}

static void a_malformed_proxy_header_is_refused(void)
{
    const struct bytes bad[] = {
        BYTES("AMQP"),
        BYTES("PROXY \r\n"),
        BYTES("PROXY TCP4 a.example 192.0.2.2 4711 5672\r\n"),
        BYTES("PROXY TCP4 192.0.2.1 192.0.2.2 65536 5672\r\n"),
        BYTES("PROXY TCP4 192.0.2.1 192.0.2.2 4711\r\n"),
        BYTES(BINARY "\x31\x11\0\0"),
        BYTES(BINARY "\x21\x11\0\4abcd"),
    };
    struct address found;
    size_t size;
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        CU_ASSERT_EQUAL(proxy_header_read(bad[i], &size, &found, &err), ERR_DENIED);
}

/* What is written again from what was read is the same, and no part of it is a send. */
static void expect_round_trip(const struct send *send)
{
    struct buffer first = {0};
    struct buffer second = {0};
    struct salvaged_send read;
    salvage_encode_head(&first, send, (struct sending_user){"shop", 7});
    buffer_append(&first, send->payload.data, send->payload.size);
    for (size_t size = 0; size < first.size; size++) {
        struct cursor part = cursor_over(first.data, size);
        CU_ASSERT_EQUAL(salvage_decode(&read, &part, &err), ERR_INVALID);
    }
    struct cursor cursor = cursor_over(first.data, first.size);
    CU_ASSERT_FATAL(salvage_decode(&read, &cursor, &err) == 0 && cursor.left == 0);
    salvage_encode_head(&second, &read.send, read.sender);
    buffer_append(&second, read.send.payload.data, read.send.payload.size);
    CU_ASSERT_EQUAL(bytes_compare(buffer_bytes(&first), buffer_bytes(&second)), 0);
    CU_ASSERT_EQUAL(memcmp(&read.send.envelope, &send->envelope, offsetof(struct envelope, is_shared)), 0);
    CU_ASSERT(read.send.schedule.repeats == send->schedule.repeats && read.send.sequence == send->sequence);
    buffer_release(&first);
    buffer_release(&second);
}

static void a_salvaged_send_reads_back_the_same(void)
{
    const char *const keys[] = {"new.book", ""};
    struct route route = {{KIND_EXCHANGE, "shop", "orders"}, keys, COUNT_OF(keys)};
    struct envelope envelope = {0, 1, 2, 3, 0, 4, 5, FORMAT_AMQP, 6, 0, true, .ends_group = true};
    expect_round_trip(&(struct send){.route = &route,
                                     .envelope = envelope,
                                     .payload = BYTES("payload"),
                                     .token = BYTES("token"),
                                     .expiry_is_relative = true});
    expect_round_trip(&(struct send){.destination = {KIND_TOPIC, "", "a,b"},
                                     .schedule = {1, 2, 3, "* * * * *"},
                                     .client_id = "client",
                                     .producer_name = BYTES("producer"),
                                     .sequence = 9});
}

static void keep(struct salvage *salvage, uint64_t position)
{
    salvage_keep(salvage, &(struct send){.destination = {KIND_QUEUE, "", "q"}}, (struct sending_user){"", 0},
                 position, NULL);
}

static void expect_lot(struct salvage *salvage, uint64_t first, uint64_t position)
{
    const struct lot *lot = salvage_offer(salvage);
    CU_ASSERT_FATAL(lot != NULL && lot->first == first && lot->batch.position == position);
    salvage_finish(salvage, first + 1, (struct salvage_counts){0});
    CU_ASSERT_PTR_EQUAL(salvage_offer(salvage), lot);
    salvage_finish(salvage, first, (struct salvage_counts){0});
}

static void uncommitted_sends_go_first_unless_a_lot_is_under_way(void)
{
    struct salvage salvage;
    salvage_init(&salvage, 1, true);
    keep(&salvage, 0);
    salvage_offer(&salvage);
    for (uint64_t position = 5; position <= 7; position++) {
        keep(&salvage, position);
        keep(&salvage, position);
    }
    keep(&salvage, 0);
    salvage_note_commit(&salvage, 5);
    salvage_step_down(&salvage);
    salvage_note_commit(&salvage, 9);
    CU_ASSERT_EQUAL(salvage.waiting_count, 6);
    expect_lot(&salvage, 1, 0);
    expect_lot(&salvage, 2, 6);
    expect_lot(&salvage, 4, 7);
    expect_lot(&salvage, 6, 0);
    CU_ASSERT(salvage_offer(&salvage) == NULL && salvage.waiting_bytes == 0 && salvage.totals.known == 6);
    salvage_release(&salvage);
}

static void a_lot_is_not_offered_while_earlier_sends_are_uncommitted(void)
{
    struct salvage salvage;
    salvage_init(&salvage, 1, true);
    keep(&salvage, 5);
    keep(&salvage, 0);
    keep(&salvage, 6);
    CU_ASSERT_PTR_NULL(salvage_offer(&salvage));
    salvage_note_commit(&salvage, 5);
    expect_lot(&salvage, 1, 0);
    keep(&salvage, 0);
    CU_ASSERT_PTR_NULL(salvage_offer(&salvage));
    salvage_step_down(&salvage);
    expect_lot(&salvage, 2, 6);
    expect_lot(&salvage, 3, 0);
    salvage_release(&salvage);
}

static void shared_payloads_take_their_places_in_a_lot(void)
{
    static const char *const payloads[] = {"shared", "copied", "also shared", "shared at the end"};
    struct salvage salvage;
    salvage_init(&salvage, 1, true);
    for (size_t i = 0; i < COUNT_OF(payloads); i++) {
        struct send send = {{KIND_QUEUE, "", "q"}, .payload = bytes_of_text(payloads[i])};
        struct blob *shared = i != 1 ? blob_copy(send.payload) : NULL;
        salvage_keep(&salvage, &send, (struct sending_user){"", 0}, 5, shared);
        blob_unref(shared);
    }
    salvage_step_down(&salvage);
    const struct lot *lot = salvage_offer(&salvage);
    struct cursor cursor = cursor_over(lot->sends.data, lot->sends.size);
    for (size_t i = 0; i < COUNT_OF(payloads); i++) {
        struct salvaged_send read;
        CU_ASSERT_EQUAL_FATAL(salvage_decode(&read, &cursor, &err), 0);
        CU_ASSERT(bytes_equal(read.send.payload, bytes_of_text(payloads[i])));
    }
    CU_ASSERT(cursor.left == 0 && salvage.waiting_bytes == lot->sends.size);
    salvage_finish(&salvage, lot->first, (struct salvage_counts){0});
    salvage_release(&salvage);
}

TESTS(TEST(networks_have_the_addresses_under_their_prefix),
      TEST(a_proxy_header_names_its_client_and_ends_where_it_says), TEST(a_malformed_proxy_header_is_refused),
      TEST(a_salvaged_send_reads_back_the_same), TEST(uncommitted_sends_go_first_unless_a_lot_is_under_way),
      TEST(a_lot_is_not_offered_while_earlier_sends_are_uncommitted),
      TEST(shared_payloads_take_their_places_in_a_lot));
