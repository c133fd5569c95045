#include "broker/core/patterns.h"

#include "broker/core/names.h"
#include "common/table.h"

#define WORD_KEY_MAX (sizeof(uintptr_t) + DESTINATION_NAME_MAX)

/* All words are in one table, each under its parent's address and its text. A root's text is its kind. */
struct word {
    UT_hash_handle by_key;
    struct word *parent;
    struct list bindings;
    size_t children;
    uint8_t key[];
};

static size_t make_key(uint8_t key[WORD_KEY_MAX], const struct word *parent, struct bytes text)
{
    uintptr_t address = (uintptr_t)parent;
    ASSERT(text.size <= DESTINATION_NAME_MAX);
    return (size_t)(put_bytes(put_bytes(key, &address, sizeof address), text.data, text.size) - key);
}

static struct word *find_word(const struct patterns *patterns, const struct word *parent, struct bytes text)
{
    uint8_t key[WORD_KEY_MAX];
    size_t size = make_key(key, parent, text);
    struct word *word;
    TABLE_FIND(by_key, patterns->words, key, size, word);
    return word;
}

static struct word *need_word(struct patterns *patterns, struct word *parent, struct bytes text)
{
    struct word *word = find_word(patterns, parent, text);
    if (word != NULL)
        return word;
    uint8_t key[WORD_KEY_MAX];
    size_t size = make_key(key, parent, text);
    word = memory_zeroed(sizeof *word + size);
    word->parent = parent;
    list_init(&word->bindings);
    put_bytes(word->key, key, size);
    TABLE_ADD(by_key, patterns->words, word->key, size, word);
    patterns->word_count++;
    if (parent != NULL)
        parent->children++;
    return word;
}

static struct word *need_path(struct patterns *patterns, struct destination pattern)
{
    uint8_t kind = (uint8_t)pattern.kind;
    struct word *word = need_word(patterns, NULL, (struct bytes){&kind, 1});
    for (const char *rest = pattern.name; rest != NULL;) {
        struct bytes text = name_next_word(&rest);
        word = need_word(patterns, word, text);
        if (word_is(text, '>'))
            break;
    }
    return word;
}

void patterns_bind(struct patterns *patterns, struct bindings *bindings, const struct destination *names,
                   size_t count, void *owner)
{
    if (count == 0)
        return;
    *bindings = (struct bindings){memory_zeroed(count * sizeof *bindings->at), count};
    for (size_t i = 0; i < count; i++) {
        struct binding *binding = &bindings->at[i];
        binding->word = need_path(patterns, names[i]);
        binding->owner = owner;
        binding->is_exact = !name_is_pattern(names[i]);
        list_append(&binding->word->bindings, &binding->node);
    }
}

static void prune(struct patterns *patterns, struct word *word)
{
    while (word != NULL && word->children == 0 && list_is_empty(&word->bindings)) {
        struct word *parent = word->parent;
        ASSERT(patterns->words != NULL);
        HASH_DELETE(by_key, patterns->words, word);
        patterns->word_count--;
        free(word);
        if (parent != NULL)
            parent->children--;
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
    if (word == NULL)
        return;
    LIST_FOR_EACH (node, &word->bindings)
        visit(arg, CONTAINER_OF(node, struct binding, node));
}

void patterns_match(const struct patterns *patterns, struct destination destination, binding_fn *visit,
                    void *arg)
{
    static const struct bytes any_word = {(const uint8_t *)"*", 1};
    static const struct bytes any_rest = {(const uint8_t *)">", 1};
    /* Each of the name's words leaves at most one way for later. */
    struct way {
        struct word *word;
        const char *rest;
    } ways[DESTINATION_NAME_MAX + 3];
    size_t count = 0;
    uint8_t kind = (uint8_t)destination.kind;
    if (patterns->words != NULL)
        ways[count++] = (struct way){find_word(patterns, NULL, (struct bytes){&kind, 1}), destination.name};
    while (count > 0) {
        struct way way = ways[--count];
        if (way.rest == NULL)
            visit_word(way.word, visit, arg);
        if (way.word == NULL || way.word->children == 0)
            continue;
        visit_word(find_word(patterns, way.word, any_rest), visit, arg);
        if (way.rest == NULL)
            continue;
        struct bytes text = name_next_word(&way.rest);
        ways[count++] = (struct way){find_word(patterns, way.word, any_word), way.rest};
        if (!word_is(text, '*') && !word_is(text, '>'))
            ways[count++] = (struct way){find_word(patterns, way.word, text), way.rest};
    }
}
