/* The fields of each OpenWire object, in their order on the wire. */
#pragma once

#include "broker/protocols/openwire/commands.h"

enum field_kind {
    FIELD_END,
    FIELD_FLAG,
    FIELD_BYTE,
    FIELD_INT,
    FIELD_LONG,
    FIELD_STRING,
    FIELD_BYTES,
    FIELD_EXCEPTION,
    FIELD_OBJECT,
    FIELD_ARRAY,
    FIELD_ENCODED, /* a command, kept as bytes */
    FIELD_POINTER, /* a command, which is only ever written */
};

enum {
    /* As an offset: the field is checked and dropped when read, and is zero or null when written. */
    FIELD_UNUSED = UINT16_MAX
};

struct field {
    uint16_t kind;
    uint16_t offset;
    uint8_t first_type; /* that an object in it may have */
    uint8_t last_type;
    uint8_t since_version;
};

/* By type. Each ends with FIELD_END, and an unknown type has NULL. */
extern const struct field *const wire_layouts[UINT8_MAX + 1];
