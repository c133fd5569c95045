/* Strings that people supply. */
#pragma once

#include "common/bytes.h"

#define BYTE_ORDER_MARK "\xEF\xBB\xBF"

/* Its size if `text` begins with one, else 0. */
size_t bytes_order_mark_size(struct bytes text);

/* Copies as much as fits and always terminates. */
void text_copy(char *out, size_t capacity, const char *text);
#define TEXT_COPY(array, text) text_copy(array, sizeof(array), text)

/* As text_copy, with control characters and bytes that are not UTF-8 written as \xNN, so that the text
 * cannot forge a log line or steer a terminal. */
void text_escape(char *out, size_t capacity, const char *text);

/* True for 1 to `max_size` bytes of UTF-8 without control characters. */
bool text_is_printable(const char *text, size_t max_size);

/* Whether `item` is among those of a list with commas, and perhaps blanks, between them. */
bool text_list_has(const char *list, const char *item);

bool bytes_are_utf8(struct bytes bytes);
/* True for UTF-8 without a NUL. */
bool bytes_are_text(struct bytes bytes);

enum {
    LABEL_MAX = 63
};

/* True for a broker's or group's name: 1 to LABEL_MAX letters, digits and "._-:". */
bool text_is_label(const char *text);
