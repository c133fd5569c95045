#include "tests/sim/ledger.h"

#include "tests/sim/world.h"

enum {
    SENDERS_MAX = 8,
    QUEUES = 2,
};

enum fate {
    FATE_STAGED,
    FATE_IN_DOUBT,
    FATE_STORED,
    FATE_REFUSED,
};

struct line {
    unsigned sender;
    unsigned queue;
    size_t size;
    bool is_persistent;
    enum fate fate;
    uint64_t id; /* 0 until it is delivered */
    struct moment first_delivery;
    struct moment last_delivery;
    bool came_unmarked;
    int acks;                   /* that may have taken effect */
    struct moment acknowledged; /* no epoch until one is confirmed */
};

static struct {
    struct line *lines;
    size_t count;
    size_t capacity;
    uint32_t newest_stored;
} ledger;

static struct line *line_of(uint32_t number)
{
    REQUIRE(number >= 1 && number <= ledger.count, "message %u was never sent", number);
    return &ledger.lines[number - 1];
}

static bool is_before(struct moment a, struct moment b)
{
    return a.epoch != b.epoch ? a.epoch < b.epoch : a.stamp < b.stamp;
}

uint32_t ledger_add(unsigned sender, unsigned queue, bool is_persistent, bool is_transacted)
{
    ASSERT(sender < SENDERS_MAX && queue < QUEUES);
    GROW(ledger.lines, ledger.capacity, ledger.count + 1);
    ledger.lines[ledger.count++] = (struct line){
        .sender = sender,
        .queue = queue,
        .size = random_between(4, one_in(150) ? 40 * KIB : 300),
        .is_persistent = is_persistent,
        .fate = is_transacted ? FATE_STAGED : FATE_IN_DOUBT,
    };
    return (uint32_t)ledger.count;
}

struct blob *ledger_payload(uint32_t number)
{
    struct blob *payload = blob_new(line_of(number)->size);
    memset(payload->data, (int)(number % 255 + 1), payload->size);
    put_u32(payload->data, number);
    return payload;
}

unsigned ledger_queue(uint32_t number)
{
    return line_of(number)->queue;
}

bool ledger_is_persistent(uint32_t number)
{
    return line_of(number)->is_persistent;
}

void ledger_on_commit_sent(uint32_t number)
{
    line_of(number)->fate = FATE_IN_DOUBT;
}

void ledger_on_stored(uint32_t number)
{
    line_of(number)->fate = FATE_STORED;
    if (line_of(number)->is_persistent)
        ledger.newest_stored = MAXIMUM(ledger.newest_stored, number);
}

void ledger_on_refused(uint32_t number)
{
    REQUIRE(line_of(number)->id == 0, "message %u was delivered, yet its sender is told that it failed",
            number);
    line_of(number)->fate = FATE_REFUSED;
}

static void check_not_resurrected(uint32_t number)
{
    const struct line *line = line_of(number);
    REQUIRE(line->acknowledged.epoch == 0 || !is_before(line->acknowledged, line->last_delivery),
            "message %u came back after its acknowledgement was confirmed", number);
}

uint32_t ledger_on_delivery(struct bytes payload, unsigned queue, uint64_t id, bool is_marked,
                            struct moment moment)
{
    struct cursor cursor = cursor_over(payload.data, payload.size);
    uint32_t number = cursor_u32(&cursor);
    struct line *line = line_of(number);
    struct blob *sent = ledger_payload(number);
    REQUIRE(bytes_compare(payload, blob_bytes(sent)) == 0 && queue == line->queue,
            "message %u was altered or misrouted", number);
    blob_unref(sent);
    REQUIRE(line->fate != FATE_STAGED, "message %u was delivered before its commit", number);
    REQUIRE(line->fate != FATE_REFUSED, "message %u was delivered although it was refused or rolled back",
            number);
    REQUIRE(line->id == 0 || line->id == id, "message %u is stored twice", number);
    bool is_first = line->id == 0 || is_before(moment, line->first_delivery);
    REQUIRE(is_first ? !line->came_unmarked : is_marked, "message %u was repeated without the mark", number);
    line->came_unmarked |= !is_marked;
    line->first_delivery = is_first ? moment : line->first_delivery;
    line->last_delivery = is_before(line->last_delivery, moment) ? moment : line->last_delivery;
    line->id = id;
    check_not_resurrected(number);
    return number;
}

void ledger_on_ack_sent(uint32_t number)
{
    line_of(number)->acks++;
}

void ledger_on_ack_failed(uint32_t number)
{
    line_of(number)->acks--;
}

void ledger_on_ack_confirmed(uint32_t number, struct moment moment)
{
    REQUIRE(line_of(number)->acknowledged.epoch == 0, "message %u was consumed twice", number);
    line_of(number)->acknowledged = moment;
    check_not_resurrected(number);
}

void ledger_on_gone(uint32_t number)
{
    REQUIRE(line_of(number)->acks > 0, "message %u is gone, though nobody acknowledged it", number);
}

uint32_t ledger_count(void)
{
    return (uint32_t)ledger.count;
}

uint32_t ledger_newest_stored(void)
{
    return ledger.newest_stored;
}

void ledger_close(void)
{
    uint64_t last_ids[SENDERS_MAX][QUEUES] = {{0}};
    for (uint32_t number = 1; number <= ledger.count; number++) {
        const struct line *line = line_of(number);
        bool must_arrive = line->id != 0 || (line->fate == FATE_STORED && line->is_persistent);
        REQUIRE(line->fate == FATE_STORED || line->fate == FATE_REFUSED, "message %u never got an answer",
                number);
        REQUIRE(!must_arrive || line->acks > 0, "message %u is lost", number);
        uint64_t *last_id = &last_ids[line->sender][line->queue];
        REQUIRE(line->id == 0 || line->id > *last_id, "message %u is out of order", number);
        *last_id = MAXIMUM(*last_id, line->id);
    }
}
