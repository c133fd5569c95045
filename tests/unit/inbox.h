/* Sending and receiving one-letter messages through a pair. */
#pragma once

#include "tests/unit/pair.h"
#include "tests/unit/unit.h"

#define CORE (pair.master.core)
#define QUEUE(name) ((struct destination){KIND_QUEUE, "", name})
#define TOPIC(name) ((struct destination){KIND_TOPIC, "", name})

enum {
    INBOX_MAX = 64
};

/* A redelivered letter is seen in upper case. */
struct inbox {
    struct consumer *consumer;
    char seen[INBOX_MAX];
    uint64_t sequences[INBOX_MAX];
    uint32_t deliveries[INBOX_MAX];
    size_t count;
    size_t times_dry;
    struct error last; /* the newest one's destination and history, as text */
};

extern struct error err;

/* By default from the queue q, with room for all. */
int inbox_try(struct inbox *inbox, struct consumer_spec spec);
void inbox_open(struct inbox *inbox, struct consumer_spec spec);
void inbox_close(struct inbox *inbox);
int inbox_settle(struct inbox *inbox, size_t index, struct settle settle);

/* One message for each letter, by default to the queue q. */
int send_as(const char *letters, struct send send);
void send_to(struct destination destination, const char *letters);

/* Consumes all that a destination has, and gives the letters. */
const char *drain(struct destination destination);

#define EXPECT_SEEN(inbox, letters)                    \
    do {                                               \
        pair_settle();                                 \
        CU_ASSERT_STRING_EQUAL((inbox).seen, letters); \
    } while (0)
#define EXPECT_IN(destination, letters) CU_ASSERT_STRING_EQUAL(drain(destination), letters)
