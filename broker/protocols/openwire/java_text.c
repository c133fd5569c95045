#include "broker/protocols/openwire/java_text.h"

enum {
    HIGH_SURROGATES = 0xd800,
    LOW_SURROGATES = 0xdc00,
    SURROGATES_END = 0xe000,
    SUPPLEMENTARY = 0x10000,
    CODES_END = 0x110000,
    MALFORMED = CODES_END,
};

/* One sequence of up to four bytes, which may be overlong or a surrogate. */
static uint32_t take_code(struct bytes text, size_t *at)
{
    uint8_t lead = text.data[(*at)++];
    if (lead < 0x80)
        return lead;
    size_t more = lead >= 0xf0 ? 3 : lead >= 0xe0 ? 2 : 1;
    if (lead < 0xc0 || lead >= 0xf8 || more > text.size - *at)
        return MALFORMED;
    uint32_t code = lead & (0x3fU >> more);
    for (size_t i = 0; i < more; i++) {
        if ((text.data[*at + i] & 0xc0) != 0x80)
            return MALFORMED;
        code = code << 6 | (text.data[*at + i] & 0x3f);
    }
    *at += more;
    return code < CODES_END ? code : MALFORMED;
}

static size_t size_of(uint32_t code)
{
    return code < 0x80 ? 1 : code < 0x800 ? 2 : code < SUPPLEMENTARY ? 3 : 4;
}

static size_t put_code(uint8_t *out, size_t at, uint32_t code, size_t size)
{
    static const uint8_t leads[] = {0, 0, 0xc0, 0xe0, 0xf0};
    for (size_t i = size; out != NULL && i-- > 0; code >>= 6)
        out[at + i] = (uint8_t)(i == 0 ? leads[size] | code : 0x80 | (code & 0x3f));
    return at + size;
}

static bool is_surrogate(uint32_t code)
{
    return code >= HIGH_SURROGATES && code < SURROGATES_END;
}

/* Eight bytes, none of which is a NUL. */
static bool is_ascii_at(const uint8_t *data)
{
    uint64_t word;
    memcpy(&word, data, sizeof word);
    return ((word | (word - 0x0101010101010101)) & 0x8080808080808080) == 0;
}

/* Passes ASCII other than NUL. */
static size_t skip_ascii(struct bytes text, size_t at)
{
    while (text.size - at >= sizeof(uint64_t) && is_ascii_at(text.data + at))
        at += sizeof(uint64_t);
    if (text.size >= sizeof(uint64_t) && text.size - at < sizeof(uint64_t) &&
        is_ascii_at(text.data + text.size - sizeof(uint64_t)))
        return text.size;
    while (at < text.size && text.data[at] != 0 && text.data[at] < 0x80)
        at++;
    return at;
}

bool java_text_is_valid(struct bytes text)
{
    for (size_t at = 0; (at = skip_ascii(text, at)) < text.size;)
        if (text.data[at] >= 0xf0 || take_code(text, &at) == MALFORMED)
            return false;
    return true;
}

bool java_text_is_plain(struct bytes text)
{
    for (size_t at = 0; (at = skip_ascii(text, at)) < text.size;) {
        size_t start = at;
        uint32_t code = take_code(text, &at);
        if (code == 0 || code >= SUPPLEMENTARY || is_surrogate(code) || at - start != size_of(code))
            return false;
    }
    return true;
}

size_t java_text_to_utf8(uint8_t *out, struct bytes text)
{
    size_t size = 0;
    for (size_t at = 0; at < text.size;) {
        uint32_t code = take_code(text, &at);
        size_t after = at;
        bool may_pair = code >= HIGH_SURROGATES && code < LOW_SURROGATES && at < text.size;
        uint32_t low = may_pair ? take_code(text, &after) : 0;
        if (low >= LOW_SURROGATES && low < SURROGATES_END) {
            code = SUPPLEMENTARY + ((code - HIGH_SURROGATES) << 10) + (low - LOW_SURROGATES);
            at = after;
        } else if (code == MALFORMED || is_surrogate(code)) {
            code = '?';
        }
        size = put_code(out, size, code, size_of(code));
    }
    return size;
}

size_t java_text_from_utf8(uint8_t *out, struct bytes text)
{
    size_t size = 0;
    for (size_t at = 0; at < text.size;) {
        uint32_t code = take_code(text, &at);
        if (code == MALFORMED) {
            code = '?';
        } else if (code >= SUPPLEMENTARY) {
            size = put_code(out, size, HIGH_SURROGATES + ((code - SUPPLEMENTARY) >> 10), 3);
            code = LOW_SURROGATES + (code & 0x3ff);
        }
        size = put_code(out, size, code, code == 0 ? 2 : size_of(code));
    }
    return size;
}
