#include "common/text.h"

#include <stdio.h>

void text_copy(char *out, size_t capacity, const char *text)
{
    size_t size = strnlen(text, capacity - 1);
    memmove(out, text, size);
    out[size] = '\0';
}

/* The length of the UTF-8 character at `bytes`, or 0. It reads no further than a byte that does not belong.
 */
static size_t character_size(const uint8_t *bytes, size_t left, uint32_t *code)
{
    static const uint32_t least[] = {0, 0, 0x80, 0x800, 0x10000};
    size_t size = bytes[0] >= 0xf0 ? 4 : bytes[0] >= 0xe0 ? 3 : 2;
    *code = bytes[0];
    if (bytes[0] < 0x80)
        return 1;
    if (bytes[0] < 0xc0 || bytes[0] > 0xf4 || size > left)
        return 0;
    *code &= 0x7fU >> size;
    for (size_t i = 1; i < size; i++) {
        if ((bytes[i] & 0xc0) != 0x80)
            return 0;
        *code = *code << 6 | (bytes[i] & 0x3fU);
    }
    bool surrogate = *code >= 0xd800 && *code <= 0xdfff;
    return *code >= least[size] && *code <= 0x10ffff && !surrogate ? size : 0;
}

/* The length of the printable UTF-8 character at `text`, or 0. */
static size_t printable_size(const char *text)
{
    uint32_t code;
    size_t size = character_size((const uint8_t *)text, SIZE_MAX, &code);
    return code >= 0x20 && (code < 0x7f || code >= 0xa0) ? size : 0;
}

bool bytes_are_utf8(struct bytes bytes)
{
    uint32_t code;
    for (size_t done = 0, size; done < bytes.size; done += size) {
        size = character_size(bytes.data + done, bytes.size - done, &code);
        if (size == 0)
            return false;
    }
    return true;
}

bool bytes_are_text(struct bytes bytes)
{
    return bytes.size == 0 || (memchr(bytes.data, 0, bytes.size) == NULL && bytes_are_utf8(bytes));
}

void text_escape(char *out, size_t capacity, const char *text)
{
    size_t used = 0;
    while (*text != '\0') {
        size_t size = printable_size(text);
        if (used + (size > 0 ? size : 4) >= capacity)
            break;
        if (size > 0) {
            memcpy(out + used, text, size);
            used += size;
            text += size;
        } else {
            used += (size_t)snprintf(out + used, capacity - used, "\\x%02x", (uint8_t)*text++);
        }
    }
    out[used] = '\0';
}

bool text_is_printable(const char *text, size_t max_size)
{
    size_t total = 0;
    while (text[total] != '\0' && total <= max_size) {
        size_t size = printable_size(text + total);
        if (size == 0)
            return false;
        total += size;
    }
    return total > 0 && total <= max_size;
}

bool text_is_label(const char *text)
{
    size_t size = strspn(text, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-:");
    return size > 0 && size <= LABEL_MAX && text[size] == '\0';
}

bool text_list_has(const char *list, const char *item)
{
    size_t size = strlen(item);
    for (list += strspn(list, ", "); *list != '\0'; list += strspn(list, ", ")) {
        if (strncmp(list, item, size) == 0 && strchr(",", list[size + strspn(list + size, " ")]) != NULL)
            return true;
        list += strcspn(list, ",");
    }
    return false;
}

size_t bytes_order_mark_size(struct bytes text)
{
    return bytes_begin_with(text, BYTE_ORDER_MARK) ? strlen(BYTE_ORDER_MARK) : 0;
}
