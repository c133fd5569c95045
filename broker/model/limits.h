/* What one broker can hold. */
#pragma once

enum {
    QUEUES_MAX = 100000, /* with subscriptions and temporary destinations */
    TOPICS_MAX = 100000, /* further ones work, but are not listed */
    CONSUMERS_MAX = 100000,
    ATTACHMENTS_MAX = 200000,    /* pairs of a consumer and a queue that it takes from */
    PATTERN_WORDS_MAX = 1000000, /* of all subscriptions and wildcards, a shared beginning counting once */
    MESSAGE_GROUPS_MAX = 100000, /* past it the message group that has been idle longest loses its consumer */
    HELD_MAX = 500000,           /* unsettled deliveries in all; past it each consumer gets one at a time */
    SELECTORS_SIZE_MAX = 256 << 20, /* compiled; one can take 80 times its text */
    TRANSACTION_STEPS_MAX = 100000,
    STAGED_STEPS_MAX = 500000, /* of all open transactions */
    TRANSACTIONS_MAX = 100000, /* open or prepared */
    XID_SIZE_MAX = 160,
    PRODUCERS_MAX = 100000, /* past it the one that has been idle longest is forgotten */
    TOKENS_MAX = 100000,    /* past it the oldest is forgotten */
    PRODUCER_NAME_MAX = 255,
    PRODUCER_RANGES_MAX = 64,    /* runs of stored sequences; past it the oldest is forgotten */
    SUBSCRIPTION_NAME_MAX = 255, /* also of a client id */
    ORPHAN_PATIENCE_MS = 30000,  /* for which something temporary waits for a client that may return */
};
