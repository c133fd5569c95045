/* Finding the waiting entries whose time has come, in order, wherever they are. */
#include "broker/core/queue/internal.h"

enum {
    GLANCE_ROWS = 8 /* of the index, while few are due */
};

static struct moment moment_of(const struct entry *entry)
{
    return (struct moment){entry->message.envelope.expires_ms, entry->sequence};
}

static bool is_before(struct moment a, struct moment b)
{
    return a.ms != b.ms ? a.ms < b.ms : a.sequence < b.sequence;
}

static void put(struct expiries *expiries, size_t place, struct expiry expiry)
{
    expiries->heap[place - 1] = expiry;
    if (expiry.entry != NULL)
        expiry.entry->expiry_place = (uint32_t)place;
}

static void push(struct expiries *expiries, struct expiry expiry)
{
    size_t place = ++expiries->count;
    for (; place > 1 && is_before(expiry.moment, expiries->heap[place / 2 - 1].moment); place /= 2)
        put(expiries, place, expiries->heap[place / 2 - 1]);
    put(expiries, place, expiry);
}

static void pop_vacant(struct expiries *expiries)
{
    const struct expiry *heap = expiries->heap;
    struct expiry last = heap[--expiries->count];
    size_t place = 1;
    for (size_t child = 2; child <= expiries->count; place = child, child *= 2) {
        child += child < expiries->count && is_before(heap[child].moment, heap[child - 1].moment);
        if (!is_before(heap[child - 1].moment, last.moment))
            break;
        put(expiries, place, heap[child - 1]);
    }
    put(expiries, place, last);
    expiries->vacant--;
}

static void drop_vacant(struct expiries *expiries)
{
    size_t count = expiries->count;
    expiries->count = 0;
    expiries->vacant = 0;
    for (size_t i = 0; i < count; i++)
        if (expiries->heap[i].entry != NULL)
            push(expiries, expiries->heap[i]);
}

void expiries_add(struct expiries *expiries, struct entry *entry)
{
    GROW(expiries->heap, expiries->capacity, expiries->count + 1);
    push(expiries, (struct expiry){moment_of(entry), entry});
}

void expiries_remove(struct expiries *expiries, struct entry *entry)
{
    expiries->heap[entry->expiry_place - 1].entry = NULL;
    entry->expiry_place = 0;
    if (++expiries->vacant > expiries->count / 2)
        drop_vacant(expiries);
}

void expiries_note_eviction(struct expiries *expiries, const struct entry *entry)
{
    if (entry->expiry_place != 0 && is_before(moment_of(entry), expiries->cold_from))
        expiries->cold_from = moment_of(entry);
}

bool expiries_are_due(const struct expiries *expiries, uint64_t now_ms)
{
    return expiries->cold_from.ms <= now_ms || (expiries->count > 0 && expiries->heap[0].moment.ms <= now_ms);
}

void expiries_run(struct queues *queues)
{
    struct expiries *expiries = &queues->expiries;
    while (base_may_work(queues->base) && expiries_are_due(expiries, queues->base->now_ms)) {
        if (expiries->count == 0 || !is_before(expiries->heap[0].moment, expiries->cold_from)) {
            expiries->wants_page = true;
            return;
        }
        struct entry *entry = expiries->heap[0].entry;
        if (entry != NULL && entry_awaits_offer(queues, entry)) {
            base_wake(queues->base);
            return;
        }
        queues->base->work++;
        if (entry != NULL)
            entry_die(queues, entry, DEATH_EXPIRED, NULL);
        else
            pop_vacant(expiries);
    }
}

static int take_due_entries(void *arg, struct error *err)
{
    struct queues *queues = arg;
    struct expiries *expiries = &queues->expiries;
    const struct page *page = &queues->checkpoint->page;
    uint64_t now_ms = base_wall_ms(queues->base);
    expiries->wants_page = false;
    expiries->is_busy = false;
    for (const struct change *row = page->rows.changes; row != page->rows.changes + page->rows.count; row++) {
        expiries->cold_from = (struct moment){key_first_number(&row->key), key_sequence(&row->key)};
        if (expiries->cold_from.ms > now_ms)
            return 0;
        int rc = paging_take_entry(queues, 0, row, err);
        if (rc != 0)
            return rc;
        expiries->cold_from.sequence++;
    }
    expiries->is_busy = page->rows.count == page->max_rows;
    if (!expiries->is_busy)
        expiries->cold_from = (struct moment){UINT64_MAX, UINT64_MAX};
    return 0;
}

void expiries_ask_for_page(struct queues *queues)
{
    struct expiries *expiries = &queues->expiries;
    struct page *page = &queues->checkpoint->page;
    if (!expiries->wants_page)
        return;
    page->from = key_of_pair(ROW_EXPIRY, expiries->cold_from.ms, expiries->cold_from.sequence);
    page->to = key_of_pair(ROW_EXPIRY, UINT64_MAX, UINT64_MAX);
    checkpoint_ask(queues->checkpoint, expiries->is_busy ? queues->checkpoint->page_rows : GLANCE_ROWS,
                   take_due_entries, queues);
}
