/* What consumers do with the entries that they hold. */
#include "broker/core/transaction/internal.h"

#include <inttypes.h>

static int settle_one(struct consumer *consumer, struct entry *entry, const struct settle *settle,
                      struct removals *removals, struct error *err)
{
    struct queues *queues = consumer->dispatcher->queues;
    switch (settle->how) {
    case SETTLE_ACKNOWLEDGE:
        if (settle->transaction != NULL)
            return transaction_acknowledge(settle->transaction, entry, err);
        removals_add(queues, removals, entry);
        break;
    case SETTLE_REQUEUE:
    case SETTLE_UNSURE:
        entry_requeue(queues, entry, settle->how == SETTLE_REQUEUE);
        break;
    case SETTLE_HAND_BACK:
        if (!entry->is_counted && entry->hand_backs < UINT8_MAX) {
            entry_touch(queues, entry);
            entry->hand_backs++;
        }
        entry_requeue(queues, entry, false);
        break;
    case SETTLE_UNSEEN:
        entry_make_waiting(queues, entry);
        break;
    case SETTLE_REJECT:
        entry_die(queues, entry, DEATH_REJECTED, settle->cause);
        break;
    case SETTLE_EXPIRE:
        entry_die(queues, entry, DEATH_EXPIRED, NULL);
        break;
    case SETTLE_SEEN:
        consumer_mark_seen(consumer, entry);
        break;
    }
    return 0;
}

int consumer_settle(struct consumer *consumer, const struct settle *settle, struct error *err)
{
    struct removals removals;
    int rc = 0;
    removals.count = 0;
    for (size_t i = 0; i < settle->count; i++) {
        struct entry *last = consumer_find_held(consumer, settle->sequences[i]);
        if (last == NULL) {
            rc = error_set(err, ERR_NOT_FOUND, "message %" PRIu64 " is not held by this consumer",
                           settle->sequences[i]);
            continue;
        }
        const struct list *end = last->node.next;
        for (struct list *node = settle->cumulative ? consumer->held.next : &last->node; node != end;) {
            struct entry *entry = entry_at(node);
            node = node->next;
            int failure = settle_one(consumer, entry, settle, &removals, err);
            rc = failure != 0 ? failure : rc;
        }
    }
    removals_flush(consumer->dispatcher->queues, &removals);
    if (rc != 0 && settle->transaction != NULL)
        transaction_doom(settle->transaction, rc, err);
    return rc;
}
