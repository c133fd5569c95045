/* A send as bytes, with who made it. Brokers keep them so in memory, and give them to each other; they are
 * never on disk. Integers are big-endian, and a text ends with a NUL.
 *
 * - flags u8 | user | credentials u64 | client id | connection u64
 * - a route: virtual host | exchange | count u8 | keys
 * - or else: kind u8 | name | partition u32 | partitions wanted u32
 * - timestamp u64 | expiry u64 | group u64 | properties' size u32
 * - exact priority u16 | format u8 | priority u8
 * - if it is scheduled: delay u64 | period u64 | repeats u64 | cron
 * - if it has a token: its size u32 | token
 * - if it has a producer: its name's size u8 | name | sequence u64
 * - payload's size u32 | payload
 */
#pragma once

#include "broker/model/send.h"
#include "common/error.h"

struct sending_user {
    const char *user;
    uint64_t credentials; /* from user_credentials_mark */
};

/* Appends all of a send but its payload, which must follow. */
void salvage_encode_head(struct buffer *buffer, const struct send *send, struct sending_user sender);

/* It borrows from the bytes, and points into itself. */
struct salvaged_send {
    struct send send;
    struct sending_user sender;
    struct route route;
    const char *keys[ROUTE_KEYS_MAX];
};

/* ERR_INVALID unless the core can be given it. */
int salvage_decode(struct salvaged_send *result, struct cursor *cursor, struct error *err);
