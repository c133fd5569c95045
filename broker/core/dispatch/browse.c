/* A browser is shown the entries that consumers hold too. Those are in no level, so it lists them itself. */
#include "broker/core/dispatch/internal.h"

static struct entry *find_held(struct queues *queues, uint64_t sequence)
{
    struct entry *entry = entry_find(queues, sequence);
    return entry != NULL && entry->state == ENTRY_HELD ? entry : NULL;
}

/* A consumer may hold entries of a queue that it no longer takes from, so all consumers are asked. */
void browser_begin(struct attachment *attachment)
{
    struct queue *queue = attachment->queue;
    uint64_t left = queue->taken;
    queue->browser_count++;
    for (struct consumer *each = attachment->consumer->dispatcher->consumers; each != NULL && left > 0;
         each = each->by_id.next) {
        LIST_FOR_ITEMS (const struct entry, entry, &each->held, node) {
            if (entry->level->queue != queue)
                continue;
            ids_add(&attachment_need_bookmark(attachment, entry->level)->held, entry->sequence);
            left--;
        }
    }
    for (size_t i = 0; i < attachment->bookmark_count; i++)
        if (attachment->bookmarks[i] != NULL)
            ids_sort(&attachment->bookmarks[i]->held);
}

/* So that a browser which stands still does not collect a whole backlog. */
static void forget_released(struct queues *queues, struct bookmark *bookmark)
{
    struct ids *held = &bookmark->held;
    size_t kept = 0;
    for (size_t i = bookmark->held_passed; i < held->count; i++)
        if (find_held(queues, held->at[i]) != NULL)
            held->at[kept++] = held->at[i];
    held->count = kept;
    bookmark->held_passed = 0;
    GROW(held->at, held->capacity, 2 * kept + 1);
}

static void insert_held(struct queues *queues, struct bookmark *bookmark, uint64_t sequence)
{
    struct ids *held = &bookmark->held;
    if (held->count == held->capacity)
        forget_released(queues, bookmark);
    size_t place = held->count++;
    for (; place > bookmark->held_passed && held->at[place - 1] > sequence; place--)
        held->at[place] = held->at[place - 1];
    held->at[place] = sequence;
}

void browsers_note_held(struct queues *queues, const struct entry *entry)
{
    LIST_FOR_ITEMS (struct attachment, attachment, &entry->level->queue->attachments, in_queue)
        if (entry->sequence < attachment->consumer->browse_end)
            insert_held(queues, attachment_need_bookmark(attachment, entry->level), entry->sequence);
}

struct entry *bookmark_first_held(struct queues *queues, struct bookmark *bookmark, uint64_t from)
{
    for (; bookmark->held_passed < bookmark->held.count; bookmark->held_passed++) {
        uint64_t sequence = bookmark->held.at[bookmark->held_passed];
        struct entry *entry = sequence >= from ? find_held(queues, sequence) : NULL;
        if (entry != NULL)
            return entry;
    }
    return NULL;
}
