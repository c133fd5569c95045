/* Rights that depend on what exists: those on temporary destinations, and on queues whose names the broker
 * has made up. Such a one is its creator's, and takes replies from anybody who may write at all. */
#include "broker/core/queue/internal.h"
#include "broker/model/conventions.h"

static int check_private(const struct user *user, enum right right, uint64_t owner, const char *name,
                         struct error *err)
{
    if (user_may_act_for(user, owner) || (right == RIGHT_WRITE && user_is_writer(user)))
        return 0;
    return error_set(err, ERR_DENIED, "%s is another user's", name);
}

int queue_check_right(struct queues *queues, const struct user *user, enum right right,
                      struct destination address, struct error *err)
{
    int rc = user_check(user, right, address, err);
    if (rc == 0 || !name_is_made_up(address.name))
        return rc;
    const struct queue *queue = destination_find(queues, address);
    if (queue == NULL)
        return 0;
    return queue->declared != NULL ? check_private(user, right, queue->declared->declarer, address.name, err)
                                   : rc;
}

int destination_check_part(struct queues *queues, const struct user *user, enum right right,
                           struct destination part, struct error *err)
{
    int rc = user_check(user, right, part, err);
    const struct queue *queue =
        rc != 0 || kind_is_temporary(part.kind) ? destination_find(queues, part) : NULL;
    if (queue != NULL && kind_is_temporary(part.kind))
        return check_private(user, right, queue->claimant, part.name, err);
    /* A first use would create one that is missing, so that needs the usual right. */
    return queue != NULL && part.kind == KIND_QUEUE && !name_is_pattern(part)
               ? queue_check_right(queues, user, right, part, err)
               : rc;
}

int destination_check_right(struct queues *queues, const struct user *user, enum right right,
                            struct destination destination, struct error *err)
{
    struct parts parts;
    int rc = name_split(&parts, destination, err);
    for (size_t i = 0; rc == 0 && i < parts.count; i++)
        rc = destination_check_part(queues, user, right, parts.at[i], err);
    return rc;
}
