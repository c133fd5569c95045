/* The native payload, through which protocols exchange messages: an encoded Properties message, then the
 * body. docs/interoperability.md gives the mapping. */
#pragma once

#include "broker/session/host.h"
#include "proto/client.pb-c.h"
#include "proto/frame.h"

/* The header by which AMQP and STOMP senders ask for duplicate detection. */
#define DEDUPLICATION_HEADER "x-deduplication-id"
/* Beside that header in a delivery, it names the entry in its queue. A consumer that sends the message on
 * with its headers has thus sent something new, and not repeated the first sender. */
#define DEDUPLICATION_SOURCE_HEADER "x-deduplication-source"

extern const struct format native_format;

enum {
    SCALAR_TEXT_SIZE = 32,
    DEDUPLICATION_TOKEN_SIZE = 32,
};

struct value neutral_value(const Native__Property *property);
/* For protocols that have only text. Data and null are empty. The result may lie in `space`. */
const char *neutral_text(const Native__Property *property, char space[SCALAR_TEXT_SIZE]);
/* `properties` may be NULL. */
struct value neutral_find(const Native__Properties *properties, const char *name);

/* A delivery of any format, as a native message. */
struct neutral {
    struct blob *payload;
    uint32_t properties_size;
    struct bytes body;
};

/* Release it with blob_unref on `payload`. */
struct neutral neutral_of(struct host *host, const struct delivery *delivery);
/* The same for a stream's message. `payload` then holds the properties and the body, and perhaps more. */
struct neutral neutral_of_item(struct host *host, const struct item *item, size_t max_size);
/* NULL if they are malformed, too large, or not within the payload. They live in the arena. */
const Native__Properties *neutral_read(const struct envelope *envelope, struct bytes payload,
                                       struct arena *arena, struct error *err);
/* Never NULL. They live in the arena. */
const Native__Properties *neutral_properties(const struct neutral *message, struct arena *arena);

/* Each adds to the encoded properties in `out`. Text that is not UTF-8, or has a NUL, becomes data; a
 * property without a value, with such a name, or past PROPERTIES_SIZE_MAX is left out, as the result says. */
bool neutral_add(struct buffer *out, struct bytes name, struct value value);
/* As neutral_add, for properties that have passed another protocol's limits. */
void neutral_append(struct buffer *out, struct bytes name, struct value value);
void neutral_set_body_type(struct buffer *out, Native__BodyType type);
void neutral_set_compressed(struct buffer *out);

/* A name, which may be given as a whole number, and then lies in `space`. False for any other type. An absent
 * one has no bytes. */
bool value_to_name(struct value value, char space[SCALAR_TEXT_SIZE], struct bytes *name);

/* Reads true or 1, false or 0, in either case. False for any other text. */
bool flag_parse(const char *text, bool *flag);

/* A send's token, from the two headers. With a source the body counts too, since a consumer may send one
 * message on as several. It is `id` itself, or lies in `space`. */
struct bytes deduplication_token(struct bytes id, struct bytes source, struct bytes body,
                                 uint8_t space[DEDUPLICATION_TOKEN_SIZE]);

/* Reads JMSXGroupID and JMSXGroupSeq. ERR_INVALID. */
int envelope_set_group(struct envelope *envelope, struct value name, struct value sequence,
                       struct error *err);

/* A destination as JMSReplyTo writes it: "queue:NAME", "topic:", "temp-queue:" or "temp-topic:". */
const char *reply_prefix(enum destination_kind kind);
/* False if it has none of those prefixes. */
bool reply_parse(struct destination *destination, const char *text);
