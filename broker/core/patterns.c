#include "broker/core/patterns.h"

#include "broker/core/names.h"
#include "common/table.h"

#define WORD_KEY_MAX (sizeof(uintptr_t) + 1 + DESTINATION_NAME_MAX)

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
    size_t children;
    uint64_t step;        /* the last one that reached it */
    struct word *next[2]; /* among the words that a step has reached, by the step's parity */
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
    put_bytes(word->key, key, size);
    TABLE_ADD(by_key, patterns->words, word->key, size, word);
    patterns->word_count++;
    if (parent == NULL)
        return word;
    parent->children++;
    if (wildcard_place(word) != NULL)
        *wildcard_place(word) = word;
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

static void visit_word(struct word *word, binding_fn *visit, void *arg)
{
    LIST_FOR_EACH (node, &word->bindings)
        visit(arg, CONTAINER_OF(node, struct binding, node));
}

/* Adds the word to those of this step, and the wildcards behind it that may stand for nothing. */
static void reach(const struct patterns *patterns, struct word **reached, struct word *word)
{
    for (; word != NULL && word->step != patterns->step; word = word->any_words) {
        word->step = patterns->step;
        word->next[patterns->step % 2] = *reached;
        *reached = word;
    }
}

/* It follows all ways at once, so no pattern can make it try one twice. */
static void match(struct patterns *patterns, struct word *root, const char *rest, binding_fn *visit,
                  void *arg)
{
    struct word *reached = NULL;
    patterns->step++;
    reach(patterns, &reached, root);
    while (rest != NULL && reached != NULL) {
        struct bytes text = name_next_word(&rest);
        struct word *word = reached;
        size_t parity = patterns->step++ % 2;
        for (reached = NULL; word != NULL; word = word->next[parity]) {
            patterns->words_tried++;
            reach(patterns, &reached, word->edge == EDGE_ANY_WORDS ? word : NULL);
            reach(patterns, &reached, word->any_word);
            reach(patterns, &reached, word->children > 0 ? find_word(patterns, word, EDGE_TEXT, text) : NULL);
        }
    }
    for (; reached != NULL; reached = reached->next[patterns->step % 2])
        visit_word(reached, visit, arg);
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
        visit_word(exact, visit, arg);
}
