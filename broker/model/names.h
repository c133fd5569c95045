/* The grammar of destination names. */
#pragma once

#include "broker/model/message.h"
#include "common/error.h"
#include "proto/limits.h"

#define COMPOSITE_SIZE_MAX (COMPOSITE_PARTS_MAX * (DESTINATION_NAME_MAX + 1))

/* A name, split at its commas. */
struct parts {
    size_t count;
    struct destination at[COMPOSITE_PARTS_MAX];
    char text[COMPOSITE_SIZE_MAX];
};

/* The parts may borrow from `whole`. They are not yet checked. */
int name_split(struct parts *parts, struct destination whole, struct error *err);

/* ERR_INVALID for what cannot be one destination's name or, with `may_be_pattern`, a pattern. */
int name_check(struct destination destination, bool may_be_pattern, struct error *err);

/* The same for a config file. It also refuses other places' spellings, which would match nothing. */
int name_check_configured(struct destination destination, bool may_be_pattern, struct error *err);

/* ERR_INVALID for what cannot be the name of an exchange or a declared queue. */
int name_check_literal(struct destination destination, struct error *err);
/* ERR_INVALID for what cannot be a client id or a subscription's name; `what` says which. */
int name_check_subscriber(const char *text, const char *what, struct error *err);
/* Whether it stands for other names. A virtual topic's consumer queue never does. */
bool name_is_pattern(struct destination destination);
/* Whether it has a word such as # or orders*, which would silently stand for itself. */
bool name_has_false_wildcard(const char *name);

/* With `has_wildcards`: whether it matches every name that `name` can stand for, where # is a binding's
 * wildcard. */
bool name_matches(const char *pattern, const char *name, bool has_wildcards);
/* Whether a consumer of `pattern` would get what is sent to `destination`. */
bool destination_matches(struct destination pattern, struct destination destination);

/* Without the blanks around it. */
char *name_trim(char *text);
/* The first word of `*name`, which then is the rest, or NULL after the last word. */
struct bytes name_next_word(const char **name);

static inline bool word_is(struct bytes word, char symbol)
{
    return word.size == 1 && word.data[0] == (uint8_t)symbol;
}

static inline bool kind_is_topic(enum destination_kind kind)
{
    return kind == KIND_TOPIC || kind == KIND_TEMPORARY_TOPIC;
}

static inline bool kind_is_temporary(enum destination_kind kind)
{
    return kind == KIND_TEMPORARY_QUEUE || kind == KIND_TEMPORARY_TOPIC;
}

/* "queue", "temporary topic" and so on. */
const char *kind_text(enum destination_kind kind);
