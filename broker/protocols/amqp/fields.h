/* Field tables, with RabbitMQ's types, and the properties of a message. No I/O. */
#pragma once

#include "broker/model/value.h"
#include "common/buffer.h"
#include "common/error.h"

enum {
    TABLE_DEPTH_MAX = 32,
    TABLE_FIELDS_MAX = 16384, /* in all its levels */
};

/* All is borrowed. A table or an array is VALUE_DATA, with its contents; a decimal is VALUE_REAL. */
struct field {
    struct bytes name; /* none in an array */
    uint8_t type;
    struct value value;
    struct bytes raw; /* all of it, as it was read */
};

/* `table` is the contents, without their size. ERR_INVALID. */
int table_check(struct bytes table, struct error *err);

/* These take what is checked. False at the end. */
bool table_next(struct cursor *table, struct field *field);
bool array_next(struct cursor *array, struct field *field);
/* A zeroed field if there is none. */
struct field table_find(struct bytes table, const char *name);

static inline bool field_is(const struct field *field, const char *name)
{
    return bytes_compare(field->name, bytes_of_text(name)) == 0;
}

/* Each adds a field, which for an array has a NULL name. Names are of at most 255 bytes. */
void field_add(struct buffer *out, const char *name, struct value value);
void field_add_text(struct buffer *out, const char *name, const char *text);
/* `type` is 'l' or 'T'. */
void field_add_long(struct buffer *out, const char *name, uint8_t type, uint64_t number);
/* `type` is 'F' or 'A'. The contents follow, and then field_close with what this returned. */
size_t field_open(struct buffer *out, const char *name, uint8_t type);
void field_close(struct buffer *out, size_t opened);

/* In the order of their flags. */
enum basic_property {
    BASIC_CONTENT_TYPE,
    BASIC_CONTENT_ENCODING,
    BASIC_HEADERS,
    BASIC_DELIVERY_MODE,
    BASIC_PRIORITY,
    BASIC_CORRELATION_ID,
    BASIC_REPLY_TO,
    BASIC_EXPIRATION,
    BASIC_MESSAGE_ID,
    BASIC_TIMESTAMP,
    BASIC_TYPE,
    BASIC_USER_ID,
    BASIC_APP_ID,
    BASIC_CLUSTER_ID,
    BASIC_PROPERTIES,
};

/* Each one's bytes, without their size. `data` is NULL where one is absent. */
struct basic_properties {
    struct bytes at[BASIC_PROPERTIES];
};

/* From the flags on. False if they do not fit; the headers are not checked. */
bool basic_properties_read(struct basic_properties *properties, struct bytes data);
void basic_properties_write(struct buffer *out, const struct basic_properties *properties);
