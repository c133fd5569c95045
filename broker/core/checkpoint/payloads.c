/* Large payloads on their way to consumers. A payload stays in memory for as long as a slow consumer takes to
 * read it, whatever becomes of its entry. So it is found again for the next consumer, and not read anew; and
 * while too much is on its way, further ones wait. A reserve lets the smaller among those pass, so that a few
 * slow readers of the largest do not hold up everybody. */
#include "broker/core/checkpoint/internal.h"
#include "common/chain.h"

#define SWEEP_FROM (4 * MIB)

enum {
    RESERVE_PARTS = 3, /* of the limit */
    PAYLOAD_PARTS = 4, /* of what is left of the reserve, so that it always has room for a smaller one */
};

struct known_payload {
    UT_hash_handle by_name;
    struct payload_name name;
    struct blob *blob;
};

static unsigned hash_of(struct payload_name name)
{
    return table_hash_id(name.number + ((name.stream + name.partition) << 32));
}

struct blob *payload_find(const struct checkpoint *checkpoint, struct payload_name name)
{
    const struct known_payload *known =
        TABLE_FIND_HASHED(by_name, checkpoint->payloads.known, &name, sizeof name, hash_of(name));
    return known != NULL ? known->blob : NULL;
}

static void forget(struct payloads *payloads, struct known_payload *known)
{
    payloads->bytes -= known->blob->size;
    HASH_DELETE(by_name, payloads->known, known);
    blob_unref(known->blob);
    free(known);
}

void payloads_sweep(struct checkpoint *checkpoint)
{
    struct payloads *payloads = &checkpoint->payloads;
    TABLE_FOR_EACH (struct known_payload, known, payloads->known, by_name)
        if (known->blob->references == 1)
            forget(payloads, known);
    payloads->bytes_after_sweep = payloads->bytes;
}

void payloads_release(struct checkpoint *checkpoint)
{
    while (checkpoint->payloads.known != NULL)
        forget(&checkpoint->payloads, checkpoint->payloads.known);
}

struct blob *payload_share(struct checkpoint *checkpoint, struct payload_name name, struct blob *blob)
{
    struct payloads *payloads = &checkpoint->payloads;
    struct blob *twin = payload_find(checkpoint, name);
    if (twin != NULL)
        return twin;
    if (payloads->bytes > payloads->bytes_after_sweep + payloads->bytes_after_sweep / 4 + SWEEP_FROM)
        payloads_sweep(checkpoint);
    struct known_payload *known = NEW(struct known_payload);
    known->name = name;
    known->blob = blob_ref(blob);
    payloads->bytes += blob->size;
    HASH_ADD_KEYPTR_BYHASHVALUE(by_name, payloads->known, &known->name, sizeof name, hash_of(name), known);
    return blob;
}

/* Smaller ones are copied into the output, or are for one consumer and within what that may hold. */
static bool is_worth_sharing(const struct envelope *envelope)
{
    return envelope->size > (envelope->is_shared ? CHAIN_SHARES_FROM : CHAIN_COUNTS_ABOVE);
}

struct blob *message_share_payload(struct checkpoint *checkpoint, const struct envelope *envelope,
                                   struct blob *payload)
{
    return is_worth_sharing(envelope)
               ? payload_share(checkpoint, (struct payload_name){.number = envelope->id}, payload)
               : payload;
}

bool message_find_payload(struct checkpoint *checkpoint, struct message *message)
{
    struct blob *known = message->payload == NULL && is_worth_sharing(&message->envelope)
                             ? payload_find(checkpoint, (struct payload_name){.number = message->envelope.id})
                             : NULL;
    if (known != NULL)
        message->payload = blob_ref(known);
    return message->payload != NULL;
}

void checkpoint_limit_output(struct checkpoint *checkpoint, const size_t *bytes, size_t limit)
{
    checkpoint->payloads.output_bytes = bytes;
    checkpoint->payloads.output_limit = limit;
}

static bool output_is_full(const struct checkpoint *checkpoint)
{
    const struct payloads *payloads = &checkpoint->payloads;
    return payloads->output_bytes != NULL && *payloads->output_bytes >= payloads->output_limit;
}

/* The reserve begins where the payload that has reached the limit ends, however large that is. */
bool output_has_room(struct checkpoint *checkpoint, size_t wanted)
{
    struct payloads *payloads = &checkpoint->payloads;
    if (!output_is_full(checkpoint)) {
        payloads->reserve_end = 0;
        return true;
    }
    if (payloads->reserve_end == 0)
        payloads->reserve_end = *payloads->output_bytes + payloads->output_limit / RESERVE_PARTS;
    return *payloads->output_bytes + wanted <= payloads->reserve_end;
}

size_t output_lack(struct checkpoint *checkpoint, const struct envelope *envelope, const struct blob *owner,
                   struct bytes payload)
{
    const struct format *format = checkpoint->base->matcher.formats[envelope->format];
    size_t wanted = envelope->size > CHAIN_COUNTS_ABOVE ? (size_t)PAYLOAD_PARTS * envelope->size : 0;
    /* Nobody knows what it inflates to. */
    if (output_is_full(checkpoint) && owner != NULL && format->is_compressed != NULL &&
        format->is_compressed(payload))
        wanted = MAXIMUM(wanted, checkpoint->payloads.output_limit / RESERVE_PARTS / 2);
    return wanted == 0 || (owner != NULL && owner->loans > 0) || output_has_room(checkpoint, wanted) ? 0
                                                                                                     : wanted;
}

void output_await(struct checkpoint *checkpoint, size_t wanted)
{
    checkpoint->payloads.least_wanted = least_given(checkpoint->payloads.least_wanted, wanted);
}
