/* A request to store a message, and what becomes of it. */
#pragma once

#include "broker/model/stream.h"

enum recollection {
    SEQUENCE_STORED,
    SEQUENCE_NEW,       /* above all that is stored */
    SEQUENCE_SKIPPED,   /* not stored, though a later one is */
    SEQUENCE_FORGOTTEN, /* older than the runs that are remembered */
};

/* A zeroed one means now, and once. */
struct schedule {
    uint64_t delay_ms;
    uint64_t period_ms;
    uint64_t repeats; /* after the first time; UINT64_MAX: for ever */
    const char *cron; /* optional, five fields in UTC: all of the above starts anew at each such minute */
};

enum outcome {
    OUTCOME_STORED,
    OUTCOME_UNROUTED,    /* no queue is for it */
    OUTCOME_TURNED_AWAY, /* by the declared length of a queue; others may have it */
};

enum {
    LAG_MAX = 4
};

/* What subscribers' selectors have said of one message so far. A zeroed one is empty. */
struct verdicts {
    uint64_t *at; /* twice a queue's id, plus one if it wants the message */
    size_t count;
    size_t capacity;
    size_t sorted; /* those of earlier tries */
};

/* Leaves it empty, for another message. */
void verdicts_clear(struct verdicts *verdicts);

struct send {
    struct destination destination;
    struct envelope envelope;
    struct bytes payload;
    struct schedule schedule;
    struct trail trail;
    const char *client_id;     /* optional; its no_local subscriptions do not get the message */
    uint64_t connection;       /* optional, as in struct subscriber */
    struct producer *producer; /* optional; in a transaction the sequence counts from the commit on */
    uint64_t sequence;
    struct bytes producer_name;      /* in place of the producer, from a client that lingers */
    struct transaction *transaction; /* optional */
    bool may_overfill;               /* the caller holds the producer back while destination_is_full */
    bool expiry_is_relative;   /* to its timestamp; in a transaction it counts from the commit instead */
    bool is_mandatory;         /* the caller gives it back if it is unrouted, so that is no drop */
    bool hears_of_refusal;     /* likewise if a queue turns it away, for the caller tells the sender */
    bool is_unconfirmed;       /* its sender is told only that it may send more */
    bool is_fire_and_forget;   /* its sender will never repeat it */
    bool is_notice;            /* the broker's own: it creates no topic, and no limit refuses it */
    struct consumer *only_for; /* optional: of the topic's subscribers, this one alone gets it */
    const struct route *route; /* optional: in place of the destination */
    /* Optional: how it reached the same queue in another broker. Consumers and dead-lettering see this. */
    const struct route *came_by;
    /* Optional, in place of a producer: of the sends to one destination with this token, only the first is
     * stored. */
    struct bytes token;
    const struct user *user;
    uint32_t partition; /* of a stream, plus one; 0: the envelope's group chooses, or else each in turn */
    uint32_t partitions_wanted; /* from a client that lingers, in case the stream is new */
    struct stream_place *place; /* optional: gets where a stream has put it, unless it is delayed or staged */
    enum outcome *outcome;      /* optional; without it, to be turned away by all its queues is ERR_LIMIT */
    unsigned *lag;              /* optional: gets how far the consumers are behind, from 0 to LAG_MAX */
    struct verdicts *verdicts;  /* optional: lets selectors that take long give way */
    uint64_t work_max;          /* optional: routing that takes more is given up */
};
