/* The payload of FORMAT_OPENWIRE, which is a disk format: a layout byte, 1, and then one message command in
 * the encoding of version 12. It has no command id or producer id, and an attachment only if the broker
 * made it. */
#pragma once

#include "broker/protocols/openwire/codec.h"
#include "proto/client.pb-c.h"

enum {
    STORED_VERSION = 12,
    STORED_PROPERTIES_MAX = 1024 * 1024,
};

/* Replaces what the buffer holds, after clearing the message's fields that are not stored. */
void stored_write(struct buffer *payload, struct wire_command *message);
/* The result borrows from the payload. One that cannot be read becomes a BytesMessage of all its bytes. */
void stored_read(struct wire_command *message, struct bytes payload);

/* ERR_INVALID or ERR_LIMIT for a message that must not be stored. */
int stored_check_message(const struct wire_command *command, struct error *err);

/* These give UTF-8 that lives in the arena or the message, or a null if the arena is full. */

struct value stored_text(struct bytes java_text, struct arena *arena);
/* As the application sees it. */
struct value stored_message_id(const struct wire_message_id *id, struct arena *arena);
/* "queue:", the separator and the name. */
struct value stored_destination(const struct wire_destination *destination, const char *separator,
                                struct arena *arena);

/* As in struct format. */
struct blob *stored_to_native(const struct envelope *envelope, struct bytes payload, size_t max_size,
                              uint32_t *properties_size);

/* The type of message that has such a body. */
uint8_t stored_type_of(Native__BodyType body_type);
