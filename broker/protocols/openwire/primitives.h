/* OpenWire's map of primitives, which holds a message's properties and a WireFormatInfo's options. */
#pragma once

#include "broker/model/value.h"
#include "common/buffer.h"

enum {
    PROPERTY_DEPTH_MAX = 16, /* of maps and lists within one another */
};

struct property {
    struct bytes name;
    /* A text is modified UTF-8. A character is a text too, which lives in `character`. A map or a list is
     * VALUE_DATA, and `is_nested`. */
    struct value value;
    bool is_nested;
    uint8_t character[3];
    struct bytes encoded; /* the name and the value */
};

struct property_reader {
    struct cursor cursor;
    uint32_t left;
};

/* No bytes are an empty map. */
struct property_reader primitives_read(struct bytes map);
/* False at the end, and at anything malformed. */
bool primitives_next(struct property_reader *reader, struct property *property);

bool primitives_are_valid(struct bytes map);
bool primitives_find(struct bytes map, struct bytes name, struct property *property);

/* Building a map in a buffer of its own. */

void primitives_begin(struct buffer *map);
/* Leaves out a value whose name or text is longer than 65535 bytes. An integer that fits becomes an int,
 * which Java reads as a long too. */
void primitives_add(struct buffer *map, struct bytes name, struct value value);
void primitives_add_text(struct buffer *map, const char *name, const char *text);
void primitives_add_long(struct buffer *map, const char *name, int64_t value);
/* Adds those of `from` whose names are not in the list, which ends with NULL. */
void primitives_add_others(struct buffer *map, struct bytes from, const char *const *except);
