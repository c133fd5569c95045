/* Java's modified UTF-8: NUL takes two bytes, and a character past U+FFFF is two surrogates of three each. */
#pragma once

#include "common/bytes.h"

/* Whether Java's readUTF takes it. If not, it would break the connection of the client that reads it. */
bool java_text_is_valid(struct bytes text);

/* Each writes the converted text to `out`, unless that is NULL, and returns its size. What is malformed
 * becomes a question mark, as does a lone surrogate in UTF-8. */

/* The result is never longer. */
size_t java_text_to_utf8(uint8_t *out, struct bytes text);
/* The result is at most twice as long. */
size_t java_text_from_utf8(uint8_t *out, struct bytes text);

/* True if the text is valid and the same in both encodings. */
bool java_text_is_plain(struct bytes text);
