#include "broker/model/patterns.h"

#include "broker/model/names.h"
#include "common/table.h"

#define WORD_TEXT_AT (sizeof(uintptr_t) + 1) /* in its key */
#define WORD_KEY_MAX (WORD_TEXT_AT + DESTINATION_NAME_MAX)

enum edge {
    EDGE_TEXT,
    EDGE_ANY_WORD,
    EDGE_ANY_WORDS,
    EDGE_KIND,     /* of a root for destinations */
    EDGE_EXCHANGE, /* of a root for keys */
};

/* All words are in one table, each under its parent's address, its edge and its text. */
struct word {
    UT_hash_handle by_key;
    struct word *parent;
    struct word *any_word;
    struct word *any_words;
    struct list patterns;
    struct list texts; /* its children that are no wildcards */
    struct list sibling;
    uint32_t children;
    enum edge edge;
    uint8_t key[];
};

static size_t make_key(uint8_t key[WORD_KEY_MAX], const struct word *parent, enum edge edge,
                       struct bytes text)
{
    uintptr_t address = (uintptr_t)parent;
    ASSERT(text.size <= DESTINATION_NAME_MAX);
    return (size_t)(put_bytes(put_u8(put_bytes(key, &address, sizeof address), (uint8_t)edge), text.data,
                              text.size) -
                    key);
}

static struct word *find_word(const struct pattern_tree *tree, const struct word *parent, enum edge edge,
                              struct bytes text)
{
    uint8_t key[WORD_KEY_MAX];
    size_t size = make_key(key, parent, edge, text);
    return TABLE_FIND(by_key, tree->words, key, size);
}

/* Where the parent keeps this wildcard; NULL for any other word. */
static struct word **wildcard_place(const struct word *word)
{
    return word->edge == EDGE_ANY_WORD    ? &word->parent->any_word
           : word->edge == EDGE_ANY_WORDS ? &word->parent->any_words
                                          : NULL;
}

static struct word *need_word(struct pattern_tree *tree, struct word *parent, enum edge edge,
                              struct bytes text)
{
    text.size = edge == EDGE_ANY_WORD || edge == EDGE_ANY_WORDS ? 0 : text.size;
    struct word *word = find_word(tree, parent, edge, text);
    if (word != NULL)
        return word;
    uint8_t key[WORD_KEY_MAX];
    size_t size = make_key(key, parent, edge, text);
    word = memory_zeroed(sizeof *word + size);
    word->parent = parent;
    word->edge = edge;
    list_init(&word->patterns);
    list_init(&word->texts);
    put_bytes(word->key, key, size);
    TABLE_ADD(by_key, tree->words, word->key, size, word);
    tree->word_count++;
    if (parent == NULL)
        return word;
    parent->children++;
    if (wildcard_place(word) != NULL)
        *wildcard_place(word) = word;
    else
        list_append(&parent->texts, &word->sibling);
    return word;
}

/* `many` is the wildcard for any number of words. */
static struct word *need_path(struct pattern_tree *tree, struct word *word, const char *rest, char many)
{
    while (rest != NULL) {
        struct bytes text = name_next_word(&rest);
        word = need_word(tree, word,
                         word_is(text, many)  ? EDGE_ANY_WORDS
                         : word_is(text, '*') ? EDGE_ANY_WORD
                                              : EDGE_TEXT,
                         text);
        if (many == '>' && word->edge == EDGE_ANY_WORDS)
            break;
    }
    return word;
}

static void bind(struct pattern *pattern, struct word *word, void *owner)
{
    pattern->word = word;
    pattern->owner = owner;
    list_append(&word->patterns, &pattern->node);
}

void pattern_tree_bind(struct pattern_tree *tree, struct patterns *patterns, const struct destination *names,
                       size_t count, void *owner)
{
    if (count == 0)
        return;
    *patterns = (struct patterns){memory_zeroed(count * sizeof *patterns->at), count};
    for (size_t i = 0; i < count; i++) {
        uint8_t kind = (uint8_t)names[i].kind;
        struct word *root = need_word(tree, NULL, EDGE_KIND, (struct bytes){&kind, 1});
        bind(&patterns->at[i], need_path(tree, root, names[i].name, '>'), owner);
        patterns->at[i].is_exact = !name_is_pattern(names[i]);
    }
}

/* The empty key has no words. */
static const char *words_of(const char *key)
{
    return key[0] != '\0' ? key : NULL;
}

void pattern_tree_bind_key(struct pattern_tree *tree, struct patterns *patterns, uint64_t exchange,
                           const char *key, bool has_words, void *owner)
{
    struct word *root =
        need_word(tree, NULL, EDGE_EXCHANGE, (struct bytes){(const uint8_t *)&exchange, sizeof exchange});
    *patterns = (struct patterns){NEW(struct pattern), 1};
    bind(patterns->at,
         has_words ? need_path(tree, root, words_of(key), '#')
                   : need_word(tree, root, EDGE_TEXT, bytes_of_text(key)),
         owner);
}

static void prune(struct pattern_tree *tree, struct word *word)
{
    while (word != NULL && word->children == 0 && list_is_empty(&word->patterns)) {
        struct word *parent = word->parent;
        ASSERT(tree->words != NULL);
        HASH_DELETE(by_key, tree->words, word);
        tree->word_count--;
        if (parent != NULL && wildcard_place(word) != NULL)
            *wildcard_place(word) = NULL;
        if (parent != NULL)
            parent->children--;
        list_remove(&word->sibling);
        free(word);
        word = parent;
    }
}

void pattern_tree_unbind(struct pattern_tree *tree, struct patterns *patterns)
{
    for (size_t i = 0; i < patterns->count; i++) {
        list_remove(&patterns->at[i].node);
        prune(tree, patterns->at[i].word);
    }
    free(patterns->at);
    *patterns = (struct patterns){0};
}

static bool may_try(struct pattern_tree *tree)
{
    return tree->tries++ < tree->tries_end || tree->tries_end == 0;
}

static void visit_word(struct pattern_tree *tree, struct word *word, pattern_fn *visit, void *arg)
{
    for (struct list *node = word->patterns.next; node != &word->patterns && may_try(tree); node = node->next)
        visit(arg, CONTAINER_OF(node, struct pattern, node));
}

enum {
    POSITION_MAX = DESTINATION_NAME_MAX + 1, /* the end of a name that has only empty words */
    POSITION_LIMBS = POSITION_MAX / 64 + 1,
};

/* A set of positions in a name. Position n is in front of its nth word, counted from 0. */
struct positions {
    uint64_t limbs[POSITION_LIMBS];
};

static void positions_add(struct positions *set, size_t position)
{
    set->limbs[position / 64] |= 1ULL << position % 64;
}

static bool positions_have(struct positions set, size_t position)
{
    return (set.limbs[position / 64] >> position % 64 & 1) != 0;
}

static bool positions_are_empty(struct positions set)
{
    uint64_t any = 0;
    for (size_t i = 0; i < POSITION_LIMBS; i++)
        any |= set.limbs[i];
    return any == 0;
}

static struct positions positions_below(size_t end)
{
    struct positions set;
    for (size_t i = 0; i < POSITION_LIMBS; i++)
        set.limbs[i] = i < end / 64 ? UINT64_MAX : i == end / 64 ? (1ULL << end % 64) - 1 : 0;
    return set;
}

/* The next position of each that is in both sets. */
static struct positions positions_after(struct positions a, struct positions b)
{
    uint64_t carry = 0;
    for (size_t i = 0; i < POSITION_LIMBS; i++) {
        uint64_t both = a.limbs[i] & b.limbs[i];
        a.limbs[i] = both << 1 | carry;
        carry = both >> 63;
    }
    return a;
}

/* All from the set's first up to `last`. */
static struct positions positions_onward(struct positions set, size_t last)
{
    struct positions onward = positions_below(last + 1);
    for (size_t i = 0; i < POSITION_LIMBS; i++) {
        onward.limbs[i] &= set.limbs[i] | (0 - set.limbs[i]);
        if (set.limbs[i] != 0)
            break;
    }
    return onward;
}

struct name_word {
    struct bytes text;
    struct positions starts;
};

struct match {
    struct pattern_tree *tree;
    pattern_fn *visit;
    void *arg;
    size_t end; /* the position behind the name's last word */
    size_t count;
    struct name_word words[POSITION_MAX]; /* each of the name's once */
};

static size_t index_of(const struct match *match, struct bytes text)
{
    size_t index = 0;
    while (index < match->count && bytes_compare(match->words[index].text, text) != 0)
        index++;
    return index;
}

static void descend(struct match *match, struct word *word, struct positions at);

/* It goes through the children or through the name's words, whichever are fewer. */
static void descend_by_text(struct match *match, struct word *word, struct positions at)
{
    if (word->children > match->count) {
        for (size_t i = 0; i < match->count; i++) {
            struct positions next = positions_after(at, match->words[i].starts);
            if (!positions_are_empty(next))
                descend(match, find_word(match->tree, word, EDGE_TEXT, match->words[i].text), next);
        }
        return;
    }
    LIST_FOR_ITEMS (struct word, child, &word->texts, sibling) {
        size_t i =
            index_of(match, (struct bytes){child->key + WORD_TEXT_AT, child->by_key.keylen - WORD_TEXT_AT});
        descend(match, child,
                i < match->count ? positions_after(at, match->words[i].starts) : (struct positions){0});
    }
}

/* `at` has every position in the name at which the pattern up to this word can end. So no word of the tree is
 * tried twice, however many wildcards come before it. The depth is that of a pattern. */
static void descend(struct match *match, struct word *word, struct positions at)
{
    if (!may_try(match->tree) || word == NULL || positions_are_empty(at))
        return;
    if (positions_have(at, match->end))
        visit_word(match->tree, word, match->visit, match->arg);
    if (word->any_words != NULL)
        descend(match, word->any_words, positions_onward(at, match->end));
    if (word->any_word != NULL)
        descend(match, word->any_word, positions_after(at, positions_below(match->end)));
    descend_by_text(match, word, at);
}

static void match(struct pattern_tree *tree, struct word *root, const char *rest, pattern_fn *visit,
                  void *arg)
{
    struct match match; /* too large to be zeroed for each message */
    match.tree = tree;
    match.visit = visit;
    match.arg = arg;
    match.count = 0;
    for (match.end = 0; root != NULL && rest != NULL && may_try(tree); match.end++) {
        ASSERT(match.end < POSITION_MAX);
        struct bytes text = name_next_word(&rest);
        size_t index = index_of(&match, text);
        if (index == match.count)
            match.words[match.count++] = (struct name_word){.text = text};
        positions_add(&match.words[index].starts, match.end);
    }
    descend(&match, root, positions_below(1));
}

void pattern_tree_match(struct pattern_tree *tree, struct destination destination, pattern_fn *visit,
                        void *arg)
{
    uint8_t kind = (uint8_t)destination.kind;
    if (tree->words != NULL)
        match(tree, find_word(tree, NULL, EDGE_KIND, (struct bytes){&kind, 1}), destination.name, visit, arg);
}

void pattern_tree_match_key(struct pattern_tree *tree, uint64_t exchange, const char *key, bool has_words,
                            pattern_fn *visit, void *arg)
{
    struct word *root =
        find_word(tree, NULL, EDGE_EXCHANGE, (struct bytes){(const uint8_t *)&exchange, sizeof exchange});
    struct word *exact =
        root != NULL && !has_words ? find_word(tree, root, EDGE_TEXT, bytes_of_text(key)) : NULL;
    if (has_words)
        match(tree, root, words_of(key), visit, arg);
    else if (exact != NULL)
        visit_word(tree, exact, visit, arg);
}

void pattern_note_found(void *is_found, const struct pattern *pattern)
{
    (void)pattern;
    *(bool *)is_found = true;
}
