#include "broker/session/salvage.h"

#include "common/log.h"
#include "common/memory.h"

#include <inttypes.h>

#define LOT_SIZE (256 * KIB) /* past which the next send begins another */

/* A payload that belongs in a lot's bytes, and is copied there only if the lot is needed. */
struct left_out {
    size_t at;
    struct blob *payload;
};

struct kept_lot {
    struct list node;
    struct lot lot;
    struct buffer sends;
    struct left_out *left_out;
    size_t left_out_count;
    size_t left_out_capacity;
    size_t size; /* with those */
    uint64_t count;
    uint64_t follows; /* the position of the newest uncommitted send that came before one of its own */
};

void salvage_init(struct salvage *salvage, uint64_t random, bool may_be_deposed)
{
    *salvage = (struct salvage){.sender = random, .keeps_uncommitted = may_be_deposed};
    list_init(&salvage->uncommitted);
    list_init(&salvage->waiting);
}

static void drop_payloads(struct kept_lot *kept)
{
    for (size_t i = 0; i < kept->left_out_count; i++)
        blob_unref(kept->left_out[i].payload);
    kept->left_out_count = 0;
}

static void fill_in_payloads(struct kept_lot *kept)
{
    struct buffer whole = {0};
    size_t done = 0;
    buffer_reserve(&whole, kept->size);
    for (size_t i = 0; i < kept->left_out_count; done = kept->left_out[i++].at) {
        const struct left_out *each = &kept->left_out[i];
        buffer_append(&whole, kept->sends.data + done, each->at - done);
        buffer_append(&whole, each->payload->data, each->payload->size);
    }
    buffer_append(&whole, kept->sends.data + done, kept->sends.size - done);
    buffer_release(&kept->sends);
    kept->sends = whole;
    drop_payloads(kept);
}

static void lot_free(struct kept_lot *kept)
{
    buffer_release(&kept->sends);
    free(kept->left_out);
    free(kept);
}

static void put_away(struct salvage *salvage, struct kept_lot *kept)
{
    list_remove(&kept->node);
    drop_payloads(kept);
    if (salvage->spare_count < SPARE_LOTS_MAX && kept->sends.capacity <= 2 * LOT_SIZE)
        salvage->spares[salvage->spare_count++] = kept;
    else
        lot_free(kept);
}

static void log_outcome(struct salvage *salvage)
{
    const struct salvage_counts *counts = &salvage->unlogged;
    if (counts->stored + counts->known + counts->refused > 0)
        log_write(counts->refused > 0 ? LOG_WARNING : LOG_INFO,
                  "salvaged fire-and-forget sends: the master has stored %" PRIu64 ", had %" PRIu64
                  " already, and has refused %" PRIu64,
                  counts->stored, counts->known, counts->refused);
    salvage->unlogged = (struct salvage_counts){0};
}

void salvage_release(struct salvage *salvage)
{
    log_outcome(salvage);
    salvage_step_down(salvage);
    if (salvage->waiting_count > 0)
        log_error("%" PRIu64 " fire-and-forget sends may be lost, because no master has taken them",
                  salvage->waiting_count);
    for (struct kept_lot *kept; (kept = LIST_POP(struct kept_lot, &salvage->waiting, node)) != NULL;)
        lot_free(kept);
    while (salvage->spare_count > 0)
        lot_free(salvage->spares[--salvage->spare_count]);
}

static struct kept_lot *newest(struct list *lots)
{
    return list_item(lots, lots->prev, offsetof(struct kept_lot, node));
}

static struct kept_lot *open_lot(struct salvage *salvage, struct list *list, uint64_t position)
{
    struct kept_lot *kept = newest(list);
    if (kept != NULL && kept->lot.batch.position == position && kept->lot.first == 0 && kept->size < LOT_SIZE)
        return kept;
    kept = salvage->spare_count > 0 ? salvage->spares[--salvage->spare_count] : NEW(struct kept_lot);
    kept->lot = (struct lot){salvage->sender, .batch = {position, salvage->epoch, salvage->nonce}};
    kept->sends.size = kept->size = kept->count = kept->follows = 0;
    list_append(list, &kept->node);
    return kept;
}

void salvage_keep(struct salvage *salvage, const struct send *send, struct sending_user sender,
                  uint64_t position, struct blob *payload)
{
    if (position != 0 && !salvage->keeps_uncommitted)
        return;
    struct kept_lot *kept =
        open_lot(salvage, position != 0 ? &salvage->uncommitted : &salvage->waiting, position);
    size_t before = kept->sends.size;
    salvage_encode_head(&kept->sends, send, sender);
    kept->size += kept->sends.size - before + send->payload.size;
    if (payload != NULL) {
        ASSERT(position != 0 && payload->size == send->payload.size);
        GROW(kept->left_out, kept->left_out_capacity, kept->left_out_count + 1);
        kept->left_out[kept->left_out_count++] = (struct left_out){kept->sends.size, blob_ref(payload)};
    } else {
        buffer_append(&kept->sends, send->payload.data, send->payload.size);
    }
    kept->count++;
    if (position == 0) {
        const struct kept_lot *earlier = newest(&salvage->uncommitted);
        kept->follows = earlier != NULL ? earlier->lot.batch.position : 0;
        salvage->waiting_bytes += kept->sends.size - before;
        salvage->waiting_count++;
        salvage->late_count++;
    }
}

void salvage_note_commit(struct salvage *salvage, uint64_t commit)
{
    LIST_FOR_ITEMS (struct kept_lot, kept, &salvage->uncommitted, node) {
        if (kept->lot.batch.position > commit)
            break;
        put_away(salvage, kept);
    }
}

/* They are older than what lingering clients have sent, but a lot that has its numbers must stay first. */
void salvage_step_down(struct salvage *salvage)
{
    struct list *place = &salvage->waiting;
    LIST_FOR_ITEMS (struct kept_lot, kept, &salvage->waiting, node) {
        if (kept->lot.first == 0) {
            place = &kept->node;
            break;
        }
    }
    for (struct kept_lot *kept; (kept = LIST_POP(struct kept_lot, &salvage->uncommitted, node)) != NULL;) {
        fill_in_payloads(kept);
        salvage->waiting_bytes += kept->sends.size;
        salvage->waiting_count += kept->count;
        list_insert_before(place, &kept->node);
    }
    salvage->own_first = 0;
}

const struct lot *salvage_offer(struct salvage *salvage)
{
    struct kept_lot *kept = LIST_FIRST(struct kept_lot, &salvage->waiting, node);
    const struct kept_lot *open = LIST_FIRST(struct kept_lot, &salvage->uncommitted, node);
    if (kept != NULL && kept->lot.first == 0) {
        /* Its numbers would keep it ahead of those, should they have to be salvaged too. */
        if (open != NULL && open->lot.batch.position <= kept->follows)
            return NULL;
        kept->lot.first = salvage->last_number + 1;
        kept->lot.sends = buffer_bytes(&kept->sends);
        salvage->last_number += kept->count;
    }
    return kept != NULL ? &kept->lot : NULL;
}

static void add_counts(struct salvage_counts *sum, struct salvage_counts counts)
{
    sum->stored += counts.stored;
    sum->refused += counts.refused;
    sum->known += counts.known;
}

void salvage_finish(struct salvage *salvage, uint64_t first, struct salvage_counts counts)
{
    struct kept_lot *kept = LIST_FIRST(struct kept_lot, &salvage->waiting, node);
    if (kept == NULL || kept->lot.first != first)
        return;
    counts.known = kept->count - MINIMUM(counts.stored + counts.refused, kept->count);
    add_counts(&salvage->totals, counts);
    add_counts(&salvage->unlogged, counts);
    salvage->waiting_bytes -= kept->sends.size;
    salvage->waiting_count -= kept->count;
    put_away(salvage, kept);
}

void salvage_report(struct salvage *salvage)
{
    if (salvage->waiting_count == 0)
        log_outcome(salvage);
}
