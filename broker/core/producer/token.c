/* Tokens: things that are to happen once, such as a send with an id or an XA commit. Each is remembered like
 * a producer with one sequence, but in a pool of their own, so that many of them push no producer out. */
#include "broker/core/producer/internal.h"
#include "broker/model/conventions.h"

#include <sodium.h>

static void add_part(crypto_generichash_state *state, const void *data, size_t size)
{
    uint8_t prefix[sizeof(uint32_t)];
    put_u32(prefix, (uint32_t)size);
    crypto_generichash_update(state, prefix, sizeof prefix);
    crypto_generichash_update(state, data, size);
}

/* BLAKE2b, over each of the texts and then the bytes, each behind its size as a u32. */
static struct token token_of(const char *const *texts, size_t count, struct bytes bytes)
{
    struct token token;
    crypto_generichash_state state;
    crypto_generichash_init(&state, NULL, 0, sizeof token.digest);
    for (size_t i = 0; i < count; i++)
        add_part(&state, texts[i], strlen(texts[i]));
    add_part(&state, bytes.data, bytes.size);
    crypto_generichash_final(&state, token.digest, sizeof token.digest);
    return token;
}

struct token token_of_xid(struct bytes xid)
{
    return token_of(NULL, 0, xid);
}

/* A queue has the same tokens whether it is named as a destination or by a key. */
struct token token_of_send(const struct send *send)
{
    const struct route *route = send->route;
    const char *texts[] = {"", kind_is_topic(send->destination.kind) ? TOPIC_EXCHANGE_NAME : "",
                           send->destination.name};
    if (route != NULL) {
        texts[0] = route->exchange.vhost;
        texts[1] = route->exchange.name;
        texts[2] = route->keys[0];
    }
    return token_of(texts, COUNT_OF(texts), send->token);
}

struct producer *token_find(struct producers *producers, struct token token)
{
    return pool_find(&producers->pools[POOL_TOKENS], (struct bytes){token.digest, sizeof token.digest});
}

struct producer *token_need(struct producers *producers, struct token token)
{
    struct producer *producer = token_find(producers, token);
    return producer != NULL
               ? producer
               : pool_add(producers, POOL_TOKENS, (struct bytes){token.digest, sizeof token.digest});
}
