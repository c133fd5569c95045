#include "broker/model/names.h"

#include "broker/model/conventions.h"
#include "broker/model/limits.h"
#include "common/text.h"

static const struct {
    const char *text;
    const char *prefix;
} kinds[] = {
    [KIND_QUEUE] = {"queue", "queue://"},
    [KIND_TOPIC] = {"topic", "topic://"},
    [KIND_TEMPORARY_QUEUE] = {"temporary queue", "temp-queue://"},
    [KIND_TEMPORARY_TOPIC] = {"temporary topic", "temp-topic://"},
    [KIND_STREAM] = {"stream", NULL},
    [KIND_EXCHANGE] = {"exchange", NULL},
};

const char *kind_text(enum destination_kind kind)
{
    return kinds[kind].text;
}

char *name_trim(char *text)
{
    text += strspn(text, " ");
    for (size_t size = strlen(text); size > 0 && text[size - 1] == ' '; size--)
        text[size - 1] = '\0';
    return text;
}

static struct destination read_part(const char *text, struct destination whole)
{
    for (enum destination_kind each = 0; each < KINDS; each++)
        if (text_begins_with(text, kinds[each].prefix))
            return destination_beside(whole, each, text + strlen(kinds[each].prefix));
    return destination_beside(whole, whole.kind, text);
}

static bool has_part(const struct parts *parts, struct destination part)
{
    for (size_t i = 0; i < parts->count; i++)
        if (parts->at[i].kind == part.kind && strcmp(parts->at[i].name, part.name) == 0)
            return true;
    return false;
}

int name_split(struct parts *parts, struct destination whole, struct error *err)
{
    parts->count = 0;
    if (strchr(whole.name, ',') == NULL) {
        parts->at[parts->count++] = whole;
        return 0;
    }
    if (strlen(whole.name) >= sizeof parts->text)
        return error_set(err, ERR_INVALID, "a composite name must be under %zu bytes", sizeof parts->text);
    TEXT_COPY(parts->text, whole.name);
    for (char *rest = parts->text, *text; (text = strsep(&rest, ",")) != NULL;) {
        struct destination part = read_part(name_trim(text), whole);
        if (part.name[0] == '\0' || has_part(parts, part))
            continue;
        if (text_begins_with(part.name, "stream://"))
            return error_set(err, ERR_INVALID, "a stream cannot be part of a composite name");
        if (parts->count == COMPOSITE_PARTS_MAX)
            return error_set(err, ERR_INVALID, "a composite name can have %d parts", COMPOSITE_PARTS_MAX);
        parts->at[parts->count++] = part;
    }
    return parts->count > 0 ? 0
                            : error_set(err, ERR_INVALID, "a composite name has nothing between its commas");
}

struct bytes name_next_word(const char **name)
{
    const char *start = *name;
    const char *end = strchrnul(start, '.');
    *name = *end == '.' ? end + 1 : NULL;
    return (struct bytes){(const uint8_t *)start, (size_t)(end - start)};
}

bool name_is_pattern(struct destination destination)
{
    if (strpbrk(destination.name, "*>") == NULL || name_of_feeder(destination) != NULL)
        return false;
    for (const char *rest = destination.name; rest != NULL;) {
        struct bytes word = name_next_word(&rest);
        if (word_is(word, '*') || word_is(word, '>'))
            return true;
    }
    return false;
}

int name_check(struct destination destination, bool may_be_pattern, struct error *err)
{
    const char *kind = kind_text(destination.kind);
    if (!text_is_printable(destination.name, DESTINATION_NAME_MAX))
        return error_set(err, ERR_INVALID, "a %s's name must be 1 to %d bytes of printable UTF-8", kind,
                         DESTINATION_NAME_MAX);
    if (strchr(destination.name, ',') != NULL)
        return error_set(err, ERR_INVALID, "%s is several names, where one %s is needed", destination.name,
                         kind);
    if (name_is_pattern(destination) && (!may_be_pattern || kind_is_temporary(destination.kind)))
        return error_set(err, ERR_INVALID, "%s has a wildcard, where one %s is needed", destination.name,
                         kind);
    return 0;
}

/* Whether it has what only a regular expression would have. A dollar or a plus within a name is common. */
static bool looks_like_regex(const char *pattern)
{
    size_t size = strlen(pattern);
    return size > 0 &&
           (pattern[0] == '^' || pattern[0] == '.' || pattern[size - 1] == '$' ||
            strpbrk(pattern, "\\|?") != NULL || strstr(pattern, ".+") != NULL ||
            (strchr(pattern, '[') != NULL && strchr(pattern, ']') != NULL) || strstr(pattern, "(.") != NULL);
}

static int check_pattern(const char *pattern, struct error *err)
{
    if (looks_like_regex(pattern))
        return error_set(
            err, ERR_INVALID,
            "%s looks like a regular expression. A pattern is words between dots, where * is any "
            "one word and > all further ones; write * for a word that has such characters",
            pattern);
    if (pattern[0] == '@' && strchr(pattern, ':') != NULL)
        return error_set(err, ERR_INVALID, "%s names a virtual host, which a pattern here cannot do",
                         pattern);
    if (strstr(pattern, "..") != NULL)
        return error_set(err, ERR_INVALID, "%s has an empty word; write * for any one word", pattern);
    if (strncmp(pattern, ">.", 2) == 0 || strstr(pattern, ".>.") != NULL)
        return error_set(err, ERR_INVALID, "in %s, > must be the last word", pattern);
    size_t size = strlen(pattern);
    if (size > 0 && pattern[size - 1] == '.')
        return error_set(err, ERR_INVALID, "%s ends in a dot; for all names that begin so, write %s>",
                         pattern, pattern);
    return 0;
}

bool name_has_false_wildcard(const char *name)
{
    while (name != NULL) {
        struct bytes word = name_next_word(&name);
        if (word_is(word, '#') ||
            (word.size > 1 && (memchr(word.data, '*', word.size) || memchr(word.data, '>', word.size))))
            return true;
    }
    return false;
}

int name_check_configured(struct destination destination, bool may_be_pattern, struct error *err)
{
    static const char *const prefixes[] = {"queue:", "topic:", "stream:", "/queue/", "/topic/"};
    for (size_t i = 0; i < COUNT_OF(prefixes); i++)
        if (text_begins_with(destination.name, prefixes[i]))
            return error_set(err, ERR_INVALID, "write %s without %s", destination.name, prefixes[i]);
    if (may_be_pattern && check_pattern(destination.name, err) != 0)
        return ERR_INVALID;
    if (name_has_false_wildcard(destination.name))
        return error_set(err, ERR_INVALID,
                         "in %s, a wildcard must be * or >, and a word of its own between dots",
                         destination.name);
    return name_check(destination, may_be_pattern, err);
}

bool name_matches(const char *pattern, const char *name, bool has_wildcards)
{
    while (pattern != NULL) {
        struct bytes word = name_next_word(&pattern);
        if (word_is(word, '>'))
            return true;
        if (name == NULL)
            return false;
        struct bytes other = name_next_word(&name);
        if ((has_wildcards && (word_is(other, '>') || word_is(other, '#'))) ||
            (!word_is(word, '*') && bytes_compare(word, other) != 0))
            return false;
    }
    return name == NULL;
}

bool destination_matches(struct destination pattern, struct destination destination)
{
    struct parts parts;
    if (name_split(&parts, pattern, ERROR_IGNORED) != 0)
        return false;
    for (size_t i = 0; i < parts.count; i++)
        if (parts.at[i].kind == destination.kind && name_matches(parts.at[i].name, destination.name, false))
            return true;
    return false;
}

int name_check_literal(struct destination destination, struct error *err)
{
    if (!text_is_printable(destination.name, DESTINATION_NAME_MAX) ||
        (destination.vhost[0] != '\0' && !text_is_printable(destination.vhost, DESTINATION_NAME_MAX)))
        return error_set(err, ERR_INVALID, "the name of %s must be 1 to %d bytes of printable UTF-8",
                         destination.kind == KIND_EXCHANGE ? "an exchange" : "a queue", DESTINATION_NAME_MAX);
    return 0;
}

int name_check_subscriber(const char *text, const char *what, struct error *err)
{
    if (!text_is_printable(text, SUBSCRIPTION_NAME_MAX))
        return error_set(err, ERR_INVALID, "%s must be 1 to %d bytes of printable UTF-8", what,
                         SUBSCRIPTION_NAME_MAX);
    return 0;
}
