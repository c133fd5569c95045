/* Which messages an acknowledgement of ActiveMQ's client means. No I/O.
 *
 * The client names a range by its ends and its count. After a rollback it hands messages over again by
 * itself, and after a reconnect it may still have such copies. Three rules leave nothing to guess:
 *
 * 1. Every repeat has a message id that the client has not seen (outgoing.c). So the client never takes a
 *    copy that it has kept for the repeat, and never rejects the repeat as a duplicate.
 * 2. A transaction's range counts only if both its ends are dispatches that are open on this socket, and the
 *    count bears it out. Otherwise the client has stale copies, which only a reconnect makes it drop.
 * 3. The client can miss the rollback of an XA branch, and then lists that branch's messages in the next one,
 *    whose application never got them. So they count only once it shows that it has handed them over anew. */
#pragma once

#include "broker/protocols/openwire/commands.h"
#include "broker/protocols/openwire/dispatched.h"

enum ack_scope {
    SCOPE_NONE,
    SCOPE_TRANSACTION,
    SCOPE_BRANCH,
};

struct ack_claim {
    enum ack_kind kind; /* any but ACK_UNMATCHED */
    enum ack_scope scope;
    struct ack_range range;
};

enum ack_finding {
    ACK_EXACT,
    ACK_STALE,    /* by rule 2. Outside a transaction, what is certain is settled all the same */
    ACK_UNPROVEN, /* by rule 3 */
};

struct sequences {
    uint64_t *at;
    size_t count;
    size_t capacity;
};

/* What the core is to do with which entries. It begins zeroed, and can be used again. */
struct ack_verdict {
    struct sequences seen;     /* they leave the window */
    struct sequences settled;  /* as the claim's kind says */
    struct sequences returned; /* the client has dropped them, and may not have meant them: they come again */
};

/* Updates the list as if the verdict had been carried out. In a transaction, any finding but ACK_EXACT
 * settles nothing, and the transaction must fail. */
enum ack_finding ack_judge(struct dispatched *list, struct ack_claim claim, struct ack_verdict *verdict);

void ack_verdict_release(struct ack_verdict *verdict);
