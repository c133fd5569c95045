#include "proto/proof.h"

#include "common/bytes.h"

#include <sodium.h>

#define PURPOSE "TandemQ cluster secret 1"

static void make_tag(uint8_t tag[PROOF_TAG_SIZE], const struct proof *proof, const char *secret,
                     bool of_caller)
{
    const uint8_t context[] = {of_caller, proof->protocol_letter};
    crypto_auth_hmacsha256_state state;
    crypto_auth_hmacsha256_init(&state, (const uint8_t *)secret, strlen(secret));
    crypto_auth_hmacsha256_update(&state, (const uint8_t *)PURPOSE, strlen(PURPOSE));
    crypto_auth_hmacsha256_update(&state, context, sizeof context);
    crypto_auth_hmacsha256_update(&state, (const uint8_t *)proof->nonces, sizeof proof->nonces);
    crypto_auth_hmacsha256_final(&state, tag);
}

static bool is_peers_tag(const struct proof *proof, const char *secret, ProtobufCBinaryData given)
{
    uint8_t expected[PROOF_TAG_SIZE];
    make_tag(expected, proof, secret, !proof->is_caller);
    return given.len == PROOF_TAG_SIZE && sodium_memcmp(expected, given.data, PROOF_TAG_SIZE) == 0;
}

static void show_nonce(struct proof *proof, Cluster__Proof *message)
{
    message->nonce = (ProtobufCBinaryData){PROOF_NONCE_SIZE, proof->nonces[!proof->is_caller]};
}

static void show_tag(struct proof *proof, const char *secret, Cluster__Proof *message)
{
    make_tag(proof->tag, proof, secret, proof->is_caller);
    message->tag = (ProtobufCBinaryData){PROOF_TAG_SIZE, proof->tag};
}

void proof_begin(struct proof *proof, struct loop *loop, Cluster__Proof *first)
{
    for (size_t i = 0; i < PROOF_NONCE_SIZE; i += sizeof(uint64_t))
        put_u64(proof->nonces[!proof->is_caller] + i, loop_random(loop));
    cluster__proof__init(first);
    show_nonce(proof, first);
}

static int take_nonce(struct proof *proof, ProtobufCBinaryData nonce, Cluster__Proof *answer,
                      struct error *err)
{
    if (nonce.len != PROOF_NONCE_SIZE)
        return error_set(err, ERR_INVALID, "a proof of the cluster secret lacks its nonce");
    put_bytes(proof->nonces[proof->is_caller], nonce.data, nonce.len);
    proof->has_nonces = true;
    if (proof->is_caller)
        show_tag(proof, proof->secrets->at[0], answer);
    else
        show_nonce(proof, answer);
    return 0;
}

static int take_tag(struct proof *proof, ProtobufCBinaryData tag, Cluster__Proof *answer, struct error *err)
{
    for (size_t i = 0; i < proof->secrets->count; i++) {
        if (is_peers_tag(proof, proof->secrets->at[i], tag)) {
            show_tag(proof, proof->secrets->at[i], answer);
            proof->is_done = true;
            return 0;
        }
    }
    return error_set(err, ERR_DENIED, "the two sides have different cluster secrets");
}

int proof_step(struct proof *proof, const Cluster__Proof *message, Cluster__Proof *answer, bool *must_answer,
               struct error *err)
{
    int rc;
    cluster__proof__init(answer);
    *must_answer = !proof->is_caller || !proof->has_nonces;
    if (message->refusal[0] != '\0') {
        *must_answer = false;
        return error_set(err, ERR_DENIED, "it refuses: %.200s", message->refusal);
    }
    if (proof->secrets->count == 0)
        rc = error_set(err, ERR_DENIED, "only the caller has a cluster secret (--secret-file)");
    else if (proof->is_done)
        rc = error_set(err, ERR_INVALID, "the cluster secret is proved already");
    else
        rc = proof->has_nonces ? take_tag(proof, message->tag, answer, err)
                               : take_nonce(proof, message->nonce, answer, err);
    if (rc != 0)
        answer->refusal = err->text;
    return rc;
}
