#include "broker/core/patterns.h"

#include "broker/core/names.h"
#include "broker/core/positions.h"
#include "common/table.h"

#define WORD_TEXT_AT (sizeof(uintptr_t) + 1) /* in its key */
#define WORD_KEY_MAX (WORD_TEXT_AT + DESTINATION_NAME_MAX)

enum edge {
    EDGE_TEXT,
    EDGE_ANY_WORD,
    EDGE_ANY_WORDS,
    EDGE_KIND,   /* of a root for destinations */
    EDGE_ROUTER, /* of a root for keys */
};

/* All words are in one table, each under its parent's address, its edge and its text. */
struct word {
    UT_hash_handle by_key;
    struct word *parent;
    struct word *any_word;
    struct word *any_words;
    struct list bindings;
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

static struct word *find_word(const struct patterns *patterns, const struct word *parent, enum edge edge,
                              struct bytes text)
{
    uint8_t key[WORD_KEY_MAX];
    size_t size = make_key(key, parent, edge, text);
    struct word *word;
    TABLE_FIND(by_key, patterns->words, key, size, word);
    return word;
}

/* Where the parent keeps this wildcard; NULL for any other word. */
static struct word **wildcard_place(const struct word *word)
{
    return word->edge == EDGE_ANY_WORD    ? &word->parent->any_word
           : word->edge == EDGE_ANY_WORDS ? &word->parent->any_words
                                          : NULL;
}

static struct word *need_word(struct patterns *patterns, struct word *parent, enum edge edge,
                              struct bytes text)
{
    text.size = edge == EDGE_ANY_WORD || edge == EDGE_ANY_WORDS ? 0 : text.size;
    struct word *word = find_word(patterns, parent, edge, text);
    if (word != NULL)
        return word;
    uint8_t key[WORD_KEY_MAX];
    size_t size = make_key(key, parent, edge, text);
    word = memory_zeroed(sizeof *word + size);
    word->parent = parent;
    word->edge = edge;
    list_init(&word->bindings);
    list_init(&word->texts);
    put_bytes(word->key, key, size);
    TABLE_ADD(by_key, patterns->words, word->key, size, word);
    patterns->word_count++;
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
static struct word *need_path(struct patterns *patterns, struct word *word, const char *rest, char many)
{
    while (rest != NULL) {
        struct bytes text = name_next_word(&rest);
        word = need_word(patterns, word,
                         word_is(text, many)  ? EDGE_ANY_WORDS
                         : word_is(text, '*') ? EDGE_ANY_WORD
                                              : EDGE_TEXT,
                         text);
        if (many == '>' && word->edge == EDGE_ANY_WORDS)
            break;
    }
    return word;
}

static void bind(struct binding *binding, struct word *word, void *owner)
{
    binding->word = word;
    binding->owner = owner;
    list_append(&word->bindings, &binding->node);
}

void patterns_bind(struct patterns *patterns, struct bindings *bindings, const struct destination *names,
                   size_t count, void *owner)
{
    if (count == 0)
        return;
    *bindings = (struct bindings){memory_zeroed(count * sizeof *bindings->at), count};
    for (size_t i = 0; i < count; i++) {
        uint8_t kind = (uint8_t)names[i].kind;
        struct word *root = need_word(patterns, NULL, EDGE_KIND, (struct bytes){&kind, 1});
        bind(&bindings->at[i], need_path(patterns, root, names[i].name, '>'), owner);
        bindings->at[i].is_exact = !name_is_pattern(names[i]);
    }
}

/* The empty key has no words. */
static const char *words_of(const char *key)
{
    return key[0] != '\0' ? key : NULL;
}

void patterns_bind_key(struct patterns *patterns, struct bindings *bindings, uint64_t router, const char *key,
                       bool has_words, void *owner)
{
    struct word *root =
        need_word(patterns, NULL, EDGE_ROUTER, (struct bytes){(const uint8_t *)&router, sizeof router});
    *bindings = (struct bindings){NEW(struct binding), 1};
    bind(bindings->at,
         has_words ? need_path(patterns, root, words_of(key), '#')
                   : need_word(patterns, root, EDGE_TEXT, bytes_of_text(key)),
         owner);
}

static void prune(struct patterns *patterns, struct word *word)
{
    while (word != NULL && word->children == 0 && list_is_empty(&word->bindings)) {
        struct word *parent = word->parent;
        ASSERT(patterns->words != NULL);
        HASH_DELETE(by_key, patterns->words, word);
        patterns->word_count--;
        if (parent != NULL && wildcard_place(word) != NULL)
            *wildcard_place(word) = NULL;
        if (parent != NULL)
            parent->children--;
        list_remove(&word->sibling);
        free(word);
        word = parent;
    }
}

void patterns_unbind(struct patterns *patterns, struct bindings *bindings)
{
    for (size_t i = 0; i < bindings->count; i++) {
        list_remove(&bindings->at[i].node);
        prune(patterns, bindings->at[i].word);
    }
    free(bindings->at);
    *bindings = (struct bindings){0};
}

static bool may_try(struct patterns *patterns)
{
    return patterns->tries++ < patterns->tries_end || patterns->tries_end == 0;
}

static void visit_word(struct patterns *patterns, struct word *word, binding_fn *visit, void *arg)
{
    for (struct list *node = word->bindings.next; node != &word->bindings && may_try(patterns);
         node = node->next)
        visit(arg, CONTAINER_OF(node, struct binding, node));
}

struct name_word {
    struct bytes text;
    struct positions starts;
};

struct match {
    struct patterns *patterns;
    binding_fn *visit;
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
                descend(match, find_word(match->patterns, word, EDGE_TEXT, match->words[i].text), next);
        }
        return;
    }
    LIST_FOR_EACH (node, &word->texts) {
        struct word *child = CONTAINER_OF(node, struct word, sibling);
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
    if (!may_try(match->patterns) || word == NULL || positions_are_empty(at))
        return;
    if (positions_have(at, match->end))
        visit_word(match->patterns, word, match->visit, match->arg);
    if (word->any_words != NULL)
        descend(match, word->any_words, positions_onward(at, match->end));
    if (word->any_word != NULL)
        descend(match, word->any_word, positions_after(at, positions_below(match->end)));
    descend_by_text(match, word, at);
}

static void match(struct patterns *patterns, struct word *root, const char *rest, binding_fn *visit,
                  void *arg)
{
    struct match match; /* too large to be zeroed for each message */
    match.patterns = patterns;
    match.visit = visit;
    match.arg = arg;
    match.count = 0;
    for (match.end = 0; root != NULL && rest != NULL && may_try(patterns); match.end++) {
        ASSERT(match.end < POSITION_MAX);
        struct bytes text = name_next_word(&rest);
        size_t index = index_of(&match, text);
        if (index == match.count)
            match.words[match.count++] = (struct name_word){.text = text};
        positions_add(&match.words[index].starts, match.end);
    }
    descend(&match, root, positions_below(1));
}

void patterns_match(struct patterns *patterns, struct destination destination, binding_fn *visit, void *arg)
{
    uint8_t kind = (uint8_t)destination.kind;
    if (patterns->words != NULL)
        match(patterns, find_word(patterns, NULL, EDGE_KIND, (struct bytes){&kind, 1}), destination.name,
              visit, arg);
}

void patterns_match_key(struct patterns *patterns, uint64_t router, const char *key, bool has_words,
                        binding_fn *visit, void *arg)
{
    struct word *root =
        find_word(patterns, NULL, EDGE_ROUTER, (struct bytes){(const uint8_t *)&router, sizeof router});
    struct word *exact =
        root != NULL && !has_words ? find_word(patterns, root, EDGE_TEXT, bytes_of_text(key)) : NULL;
    if (has_words)
        match(patterns, root, words_of(key), visit, arg);
    else if (exact != NULL)
        visit_word(patterns, exact, visit, arg);
}
