#include "client/cli/exchange.h"

#include "client/library/clock.h"
#include "common/units.h"
#include "proto/client.pb-c.h"

enum {
    POLL_MAX_MS = 60000
};

void exchange_start(struct exchange *exchange, const struct address *address, struct ssl_ctx_st *trust,
                    const struct protocol *protocol, unsigned type, const void *header)
{
    *exchange = (struct exchange){.address = *address};
    exchange->waiting =
        wire_open(&exchange->wire, protocol, address, trust, type, header, &exchange->failure) == 0;
}

static void step(struct exchange *exchange)
{
    struct wire *wire = &exchange->wire;
    int rc = wire_advance(wire, &exchange->failure);
    exchange->asked = wire->bytes_written > 0;
    while (rc == 0) {
        rc = wire_next(wire, &exchange->answer, &exchange->failure);
        if (wire->protocol != &native_protocol || exchange->answer.type != NATIVE__TYPE__PING)
            break;
    }
    exchange->waiting = rc == ERR_BUSY;
    exchange->answered = rc == 0;
}

/* False if none of them is waiting. */
static bool poll_once(struct exchange *exchanges, size_t count, uint64_t timeout_ms)
{
    struct wire *wires[ADDRESS_LIST_MAX];
    short interests[ADDRESS_LIST_MAX];
    size_t waiting_count = 0;
    for (size_t i = 0; i < count; i++) {
        if (exchanges[i].waiting) {
            wires[waiting_count] = &exchanges[i].wire;
            interests[waiting_count++] = wire_interest(&exchanges[i].wire);
        }
    }
    if (waiting_count == 0)
        return false;
    wire_poll(wires, interests, waiting_count, -1, (int)MINIMUM(timeout_ms, (uint64_t)POLL_MAX_MS));
    for (size_t i = 0; i < count; i++)
        if (exchanges[i].waiting)
            step(&exchanges[i]);
    return true;
}

void exchange_wait(struct exchange *exchanges, size_t count, uint64_t timeout_ms)
{
    char timeout[UNITS_TEXT_MAX];
    uint64_t started_ms = clock_ms();
    uint64_t spent_ms = 0;
    ASSERT(count <= ADDRESS_LIST_MAX);
    while (spent_ms < timeout_ms && poll_once(exchanges, count, timeout_ms - spent_ms))
        spent_ms = clock_ms() - started_ms;
    for (size_t i = 0; i < count; i++) {
        if (exchanges[i].waiting)
            error_format(&exchanges[i].failure, "no answer in %s",
                         units_format_duration(timeout, timeout_ms));
        exchanges[i].waiting = false;
    }
}
