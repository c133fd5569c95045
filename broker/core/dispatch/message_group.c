/* Message groups: all of a group's entries in a queue go to one consumer. Only the master knows to which. */
#include "broker/core/dispatch/internal.h"

enum {
    IDLER_SEARCH_MAX = 64 /* attachments that are next in turn */
};

struct group_key {
    uint64_t queue;
    uint64_t group;
};

struct message_group {
    UT_hash_handle by_key;
    struct group_key key;
    struct attachment *attachment;
    struct list in_attachment;
    struct list by_use;
    struct span passed; /* has all its entries that other attachments passed over, and that may still wait */
    struct span passed_ranks;
};

static struct message_group *find(const struct attachment *attachment, const struct entry *entry)
{
    struct group_key key = {attachment->queue->id, entry->message.envelope.group};
    return TABLE_FIND(by_key, attachment->consumer->dispatcher->groups, &key, sizeof key);
}

static bool has_group(const struct attachment *attachment, const struct entry *entry)
{
    return entry->message.envelope.group != 0 && attachment->consumer->browse_end == 0 &&
           attachment->consumer->move_end == 0 && attachment->queue->subscription == NULL;
}

bool message_group_admits(struct attachment *attachment, const struct entry *entry)
{
    struct message_group *group = has_group(attachment, entry) ? find(attachment, entry) : NULL;
    if (group == NULL || group->attachment == attachment || attachment->queue->exclusive == attachment)
        return true;
    group->passed = span_with(group->passed, entry->sequence);
    group->passed_ranks = span_with(group->passed_ranks, entry->level->rank);
    return false;
}

struct attachment *message_group_find_idler(const struct attachment *attachment, const struct entry *entry)
{
    struct attachment *best = NULL;
    size_t fewest = attachment->group_count;
    if (fewest == 0 || !has_group(attachment, entry) || find(attachment, entry) != NULL)
        return NULL;
    struct list *node = attachment->turn.next;
    for (size_t i = 0; i < IDLER_SEARCH_MAX && node != &attachment->queue->takers; i++, node = node->next) {
        struct attachment *other = CONTAINER_OF(node, struct attachment, turn);
        if (other->consumer->priority == attachment->consumer->priority && other->group_count < fewest &&
            attachment_is_consuming(other) && !attachment_stands_by(other) &&
            consumer_has_room(other->consumer)) {
            best = other;
            fewest = other->group_count;
        }
    }
    return best;
}

static void release(struct dispatcher *dispatcher, struct message_group *group)
{
    struct queue *queue = group->attachment->queue;
    group->attachment->group_count--;
    for (size_t i = group->passed_ranks.from; i < group->passed_ranks.to; i++)
        if (queue->levels[i] != NULL && !span_is_empty(group->passed))
            level_revisit(queue->levels[i], group->passed);
    queue_wake(dispatcher->queues, queue);
    HASH_DELETE(by_key, dispatcher->groups, group);
    list_remove(&group->in_attachment);
    list_remove(&group->by_use);
    free(group);
}

static struct message_group *assign(struct attachment *attachment, const struct entry *entry)
{
    struct dispatcher *dispatcher = attachment->consumer->dispatcher;
    if (HASH_CNT(by_key, dispatcher->groups) >= MESSAGE_GROUPS_MAX)
        release(dispatcher, CONTAINER_OF(dispatcher->groups_by_use.next, struct message_group, by_use));
    struct message_group *group = NEW(struct message_group);
    group->key = (struct group_key){attachment->queue->id, entry->message.envelope.group};
    group->attachment = attachment;
    attachment->group_count++;
    list_append(&attachment->groups, &group->in_attachment);
    TABLE_ADD(by_key, dispatcher->groups, &group->key, sizeof group->key, group);
    return group;
}

bool message_group_note_delivery(struct attachment *attachment, const struct entry *entry, bool is_in_order)
{
    struct dispatcher *dispatcher = attachment->consumer->dispatcher;
    if (!has_group(attachment, entry))
        return false;
    struct message_group *group = find(attachment, entry);
    bool is_new = group == NULL || group->attachment != attachment;
    if (is_new && group != NULL)
        release(dispatcher, group);
    if (is_new)
        group = assign(attachment, entry);
    list_move_to_end(&dispatcher->groups_by_use, &group->by_use);
    if (is_in_order && group->passed_ranks.from == entry->level->rank &&
        group->passed_ranks.to == entry->level->rank + 1U)
        group->passed.from = MAXIMUM(group->passed.from, entry->sequence + 1);
    if (entry->message.envelope.ends_group)
        release(dispatcher, group);
    return is_new;
}

void message_groups_release(struct attachment *attachment)
{
    LIST_FOR_ITEMS (struct message_group, each, &attachment->groups, in_attachment)
        release(attachment->consumer->dispatcher, each);
}
