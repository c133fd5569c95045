/* Checks what clients are told against what they sent: nothing confirmed is lost, nothing is stored twice or
 * out of order, a transaction is whole or absent, and a repeat is marked. Messages are numbered from 1. */
#pragma once

#include "common/buffer.h"

/* When a broker said something. An old master's words can arrive after a new one's, so arrival is no guide.
 */
struct moment {
    uint64_t epoch;
    uint64_t stamp;
};

/* A message of that sender for that queue. In a transaction it stays invisible until ledger_on_commit_sent.
 */
uint32_t ledger_add(unsigned sender, unsigned queue, bool is_persistent, bool is_transacted);
struct blob *ledger_payload(uint32_t number);
unsigned ledger_queue(uint32_t number);
bool ledger_is_persistent(uint32_t number);

void ledger_on_commit_sent(uint32_t number);
void ledger_on_stored(uint32_t number);
void ledger_on_refused(uint32_t number);

/* Returns the message's number. */
uint32_t ledger_on_delivery(struct bytes payload, unsigned queue, uint64_t id, bool is_marked,
                            struct moment moment);

void ledger_on_ack_sent(uint32_t number);
void ledger_on_ack_failed(uint32_t number);
void ledger_on_ack_confirmed(uint32_t number, struct moment moment);
/* The broker says that it is no longer in the queue. */
void ledger_on_gone(uint32_t number);

uint32_t ledger_count(void);
/* The highest number of a persistent message that is confirmed. */
uint32_t ledger_newest_stored(void);
/* When the queues are empty. */
void ledger_close(void);
