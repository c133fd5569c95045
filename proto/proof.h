/* How two servers prove to each other that they know the cluster secret, without sending it:
 *
 *   caller: nonce  ->  callee: nonce  ->  caller: tag  ->  callee: tag, or a refusal
 *
 * A tag is an HMAC-SHA-256 over the sender's side, the protocol and both nonces. The caller's comes first, so
 * a stranger learns nothing to guess against. */
#pragma once

#include "common/loop.h"
#include "common/secret.h"
#include "proto/cluster.pb-c.h"

enum {
    PROOF_NONCE_SIZE = 32,
    PROOF_TAG_SIZE = 32,
};

struct proof {
    const struct cluster_secrets *secrets;
    uint8_t protocol_letter;
    bool is_caller;
    bool has_nonces;
    bool is_done;
    uint8_t nonces[2][PROOF_NONCE_SIZE]; /* the caller's, then the callee's */
    uint8_t tag[PROOF_TAG_SIZE];         /* our own */
};

/* Fills `first` with what a caller sends first. Messages borrow from the proof. */
void proof_begin(struct proof *proof, struct loop *loop, Cluster__Proof *first);

/* Fills `answer`, which is to be sent if `*must_answer`, even after an error. */
int proof_step(struct proof *proof, const Cluster__Proof *message, Cluster__Proof *answer, bool *must_answer,
               struct error *err);
