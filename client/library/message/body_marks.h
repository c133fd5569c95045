/* The fields of an encoded Properties that describe the body. A message keeps them apart from its other
 * properties, so that they are read and set without decoding those. */
#pragma once

#include "common/bytes.h"

enum {
    BODY_MARKS_SIZE_MAX = 4
};

struct body_marks {
    uint8_t type; /* a BodyType; any above 127 is read as 127 */
    bool compressed;
};

/* Cuts the marks out of the encoded properties, and returns the size of what is left. From a malformed field
 * on, all is left. */
size_t body_marks_extract(struct body_marks *marks, uint8_t *properties, size_t size);

/* Encodes them, to go behind the other properties. Returns the size. */
size_t body_marks_encode(struct body_marks marks, uint8_t out[BODY_MARKS_SIZE_MAX]);
