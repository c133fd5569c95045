/* Makes messages, and writes history events to standard output in the format that history.py describes.
 * Any thread may record. */
#pragma once

#include <tandemq.h>

/* Ends the process unless the status is TQ_OK. */
void require(tq_status status, const char *action);

/* Gives the message a body of about `size` bytes that begins with the name "CLIENT:NUMBER". */
void compose(tq_message *message, const char *client, uint64_t number, size_t size);

void record_begin(uint64_t operation);
void record_send(uint64_t operation, const char *queue, const tq_message *message);
void record_ack(uint64_t operation, const tq_message *message);
void record_subscribe(const char *queue);
void record_receive(const char *queue, const tq_message *message);

/* Any status but TQ_OK and TQ_UNKNOWN is recorded as a certain failure. */
void record_end(uint64_t operation, tq_status status);
