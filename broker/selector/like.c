/* LIKE, in time that grows with the text alone. The pattern's pieces between its % signs each match a fixed
 * number of characters. So the first and the last have their places, and for each other one its leftmost
 * occurrence is the best. */
#include "broker/model/work.h"
#include "broker/selector/internal.h"

enum {
    WORD_BITS = 64,
    WORDS_MAX = SELECTOR_PATTERN_MAX / WORD_BITS,
};

static bool continues_character(uint8_t byte)
{
    return (byte & 0xc0) == 0x80;
}

static void skip(struct bytes *text, size_t size)
{
    *text = (struct bytes){text->data + size, text->size - size};
}

/* Each of these removes what it has matched from the text, and all that it has passed on the way. */

static bool take_first(struct bytes *text, struct bytes piece)
{
    for (size_t i = 0; i < piece.size; i++) {
        bool is_any = piece.data[i] == PATTERN_ANY_ONE;
        if (text->size == 0 || (!is_any && piece.data[i] != text->data[0]))
            return false;
        skip(text, is_any ? selector_character_size(*text, 0) : 1);
    }
    return true;
}

static bool take_last(struct bytes *text, struct bytes piece)
{
    for (size_t i = piece.size; i > 0; i--) {
        bool is_any = piece.data[i - 1] == PATTERN_ANY_ONE;
        if (text->size == 0 || (!is_any && piece.data[i - 1] != text->data[text->size - 1]))
            return false;
        text->size--;
        while (is_any && text->size > 0 && continues_character(text->data[text->size]))
            text->size--;
    }
    return true;
}

static bool take_literal(struct bytes *text, struct bytes piece)
{
    const uint8_t *found = text->size > 0 ? memmem(text->data, text->size, piece.data, piece.size) : NULL;
    if (found != NULL)
        skip(text, (size_t)(found - text->data) + piece.size);
    return found != NULL;
}

/* The shift-and algorithm: bit i of `state` says that the piece up to its byte i ends here. */
static bool take_with_wildcards(struct bytes *text, struct bytes piece)
{
    size_t words = (piece.size + WORD_BITS - 1) / WORD_BITS;
    uint64_t literals[256 * WORDS_MAX];
    uint64_t wildcards[WORDS_MAX] = {0};
    uint64_t state[WORDS_MAX] = {0};
    memset(literals, 0, 256 * words * sizeof *literals);
    for (size_t i = 0; i < piece.size; i++) {
        uint64_t *bits = piece.data[i] == PATTERN_ANY_ONE ? wildcards : &literals[piece.data[i] * words];
        bits[i / WORD_BITS] |= 1ULL << i % WORD_BITS;
    }
    for (size_t at = 0; at < text->size; at++) {
        const uint64_t *equal = &literals[text->data[at] * words];
        bool continues = continues_character(text->data[at]);
        for (uint64_t i = 0, carry = 1; i < words; i++) {
            uint64_t shifted = state[i] << 1 | carry;
            carry = state[i] >> (WORD_BITS - 1);
            state[i] = (shifted & equal[i]) | ((continues ? state[i] : shifted) & wildcards[i]);
        }
        if ((state[words - 1] >> (piece.size - 1) % WORD_BITS & 1) != 0) {
            skip(text, at + selector_character_size(*text, at));
            return true;
        }
    }
    return false;
}

static bool take_leftmost(struct bytes *text, struct bytes piece, uint64_t *work)
{
    size_t before = text->size;
    bool is_literal = memchr(piece.data, PATTERN_ANY_ONE, piece.size) == NULL;
    bool is_found = is_literal ? take_literal(text, piece) : take_with_wildcards(text, piece);
    size_t passed = is_found ? before - text->size : before;
    *work +=
        is_literal ? work_to_copy(passed) : work_to_search((256 + passed) * (1 + piece.size / WORD_BITS));
    return is_found;
}

bool selector_is_like(struct bytes text, struct bytes pattern, uint64_t *work)
{
    const uint8_t *first = pattern.size > 0 ? memchr(pattern.data, PATTERN_ANY_RUN, pattern.size) : NULL;
    *work += work_to_search(pattern.size);
    if (first == NULL)
        return take_first(&text, pattern) && text.size == 0;
    const uint8_t *last = memrchr(pattern.data, PATTERN_ANY_RUN, pattern.size);
    if (!take_first(&text, (struct bytes){pattern.data, (size_t)(first - pattern.data)}) ||
        !take_last(&text, (struct bytes){last + 1, pattern.size - (size_t)(last + 1 - pattern.data)}))
        return false;
    for (const uint8_t *next; first < last; first = next) {
        next = memchr(first + 1, PATTERN_ANY_RUN, (size_t)(last - first));
        if (next > first + 1 &&
            !take_leftmost(&text, (struct bytes){first + 1, (size_t)(next - first - 1)}, work))
            return false;
    }
    return true;
}
