#include "broker/model/user.h"

#include "broker/model/conventions.h"
#include "broker/model/names.h"
#include "common/memory.h"
#include "common/text.h"

#include <sodium.h>

#define GRANT_SIZE_MAX (2 * DESTINATION_NAME_MAX + sizeof "@:exchange:")

const char *const right_names[RIGHTS] = {"read", "write", "admin"};

#define ANY_KIND ((enum destination_kind)(KIND_EXCHANGE + 1))

static const char *const prefixes[ANY_KIND] = {[KIND_QUEUE] = "queue:",
                                               [KIND_TOPIC] = "topic:",
                                               [KIND_STREAM] = "stream:",
                                               [KIND_EXCHANGE] = "exchange:"};

struct grant {
    enum right right;
    enum destination_kind kind;
    char *vhost;
    char *pattern; /* NULL for ANY_KIND */
};

static bool is_mistyped(const char *pattern)
{
    for (size_t i = 0; i < COUNT_OF(prefixes); i++) {
        const char *second = prefixes[i] != NULL ? strstr(pattern, prefixes[i]) : NULL;
        if (second != NULL && second > pattern && strchr(" ;", second[-1]) != NULL)
            return true;
    }
    return strncmp(pattern, "//", 2) == 0;
}

/* [@VHOST:]KIND:PATTERN, [@VHOST:]all */
static int add_grant(struct user *user, enum right right, const char *text, struct error *err)
{
    const char *colon = text[0] == '@' ? strchr(text, ':') : NULL;
    const char *rest = colon != NULL ? colon + 1 : text;
    enum destination_kind kind = 0;
    while (kind < ANY_KIND && (prefixes[kind] == NULL || !text_begins_with(rest, prefixes[kind])))
        kind++;
    const char *pattern = kind < ANY_KIND ? rest + strlen(prefixes[kind]) : NULL;
    if (!text_is_printable(text, GRANT_SIZE_MAX) || colon == text + 1 ||
        (pattern != NULL ? pattern[0] == '\0' : strcmp(rest, EVERYTHING) != 0))
        return error_set(
            err, ERR_INVALID,
            "'%.100s' is none of queue:PATTERN, topic:PATTERN, stream:PATTERN, exchange:PATTERN and all",
            text);
    if (pattern != NULL && (name_has_false_wildcard(pattern) || text_begins_with(pattern, ">.") ||
                            strstr(pattern, ".>.") != NULL))
        return error_set(err, ERR_INVALID,
                         "in '%.100s' a wildcard must be a whole word: * for one, or > for all the rest",
                         text);
    if (pattern != NULL && is_mistyped(pattern))
        return error_set(err, ERR_INVALID, "'%.100s' is not of the form queue:orders,topic:prices", text);
    if (rest == text && pattern == NULL) {
        user->has_everything[right] = true;
        return 0;
    }
    size_t vhost_size = colon == NULL || strncmp(text, "@/:", 3) == 0 ? 0 : (size_t)(colon - text - 1);
    char *vhost = memory_zeroed(vhost_size + 1);
    put_bytes((uint8_t *)vhost, text + 1, vhost_size);
    user->grants[user->grant_count++] =
        (struct grant){right, kind, vhost, pattern != NULL ? memory_copy_text(pattern) : NULL};
    return 0;
}

static size_t count_patterns(const char *list)
{
    size_t count = 1;
    for (; *list != '\0'; list++)
        count += *list == ',';
    return count;
}

static int add_grants(struct user *user, enum right right, struct error *err)
{
    char *list = memory_copy_text(user->spec.rights[right]);
    int rc = 0;
    for (char *rest = list, *text; rc == 0 && (text = strsep(&rest, ",")) != NULL;) {
        text = name_trim(text);
        rc = text[0] != '\0' ? add_grant(user, right, text, err) : 0;
    }
    free(list);
    return rc != 0 ? error_wrap(err, rc, "%s", right_names[right]) : 0;
}

static struct user *copy_spec(const struct user_spec *spec)
{
    static const uint8_t no_key[crypto_shorthash_KEYBYTES] = {0};
    uint8_t mark[crypto_shorthash_BYTES];
    struct user *user = NEW(struct user);
    user->references = 1;
    user->spec.name = memory_copy_text(spec->name);
    user->spec.password_hash = memory_copy_text(spec->password_hash);
    user->spec.signing_key = memory_copy_text(spec->signing_key != NULL ? spec->signing_key : "");
    user->spec.is_monitor = spec->is_monitor;
    for (enum right right = 0; right < RIGHTS; right++)
        user->spec.rights[right] = memory_copy_text(spec->rights[right]);
    crypto_shorthash(mark, (const uint8_t *)spec->name, strlen(spec->name), no_key);
    struct cursor cursor = cursor_over(mark, sizeof mark);
    user->mark = cursor_u64(&cursor);
    return user;
}

static int check_spec(const struct user_spec *spec, size_t *pattern_count, struct error *err)
{
    /* HTTP ends a name at its colon. */
    if (!text_is_printable(spec->name, USER_NAME_MAX) || strchr(spec->name, ':') != NULL)
        return error_set(err, ERR_INVALID,
                         "a user's name must be 1 to %d bytes of printable UTF-8, without a colon",
                         USER_NAME_MAX);
    if (strlen(spec->password_hash) > PASSWORD_HASH_MAX)
        return error_set(err, ERR_INVALID, "a password's hash can have %d bytes", PASSWORD_HASH_MAX);
    if (spec->signing_key != NULL && strlen(spec->signing_key) > SIGNING_KEY_MAX)
        return error_set(err, ERR_INVALID, "a signing key can have %d bytes", SIGNING_KEY_MAX);
    for (enum right right = 0; right < RIGHTS; right++) {
        size_t count = count_patterns(spec->rights[right]);
        if (count > USER_GRANTS_MAX || strlen(spec->rights[right]) > USER_GRANTS_MAX * GRANT_SIZE_MAX)
            return error_set(err, ERR_INVALID, "%s: a right can have %d patterns", right_names[right],
                             USER_GRANTS_MAX);
        *pattern_count += count;
    }
    return 0;
}

int user_new(struct user **result, const struct user_spec *spec, struct error *err)
{
    size_t pattern_count = 0;
    int rc = check_spec(spec, &pattern_count, err);
    if (rc != 0)
        return rc;
    struct user *user = copy_spec(spec);
    user->grants = memory_allocate(pattern_count * sizeof *user->grants);
    for (enum right right = 0; rc == 0 && right < RIGHTS; right++)
        rc = add_grants(user, right, err);
    if (rc != 0)
        user_unref(user);
    else
        *result = user;
    return rc;
}

struct user *user_new_almighty(const char *name, const char *signing_key)
{
    struct user *user =
        copy_spec(&(struct user_spec){name, "", {EVERYTHING, EVERYTHING, EVERYTHING}, true, signing_key});
    for (enum right right = 0; right < RIGHTS; right++)
        user->has_everything[right] = true;
    return user;
}

struct user *user_ref(struct user *user)
{
    user->references++;
    return user;
}

void user_unref(struct user *user)
{
    if (user == NULL || --user->references > 0)
        return;
    for (size_t i = 0; i < user->grant_count; i++) {
        free(user->grants[i].vhost);
        free(user->grants[i].pattern);
    }
    for (enum right right = 0; right < RIGHTS; right++)
        free((char *)user->spec.rights[right]);
    free((char *)user->spec.password_hash);
    free((char *)user->spec.signing_key);
    free((char *)user->spec.name);
    free(user->grants);
    free(user);
}

static bool has_everything(const struct user *user, enum right right)
{
    if (user == NULL || right != RIGHT_ANY)
        return user == NULL || user->has_everything[right];
    return user->has_everything[RIGHT_READ] || user->has_everything[RIGHT_WRITE] ||
           user->has_everything[RIGHT_ADMIN];
}

bool user_is_administrator(const struct user *user)
{
    return has_everything(user, RIGHT_ADMIN);
}

bool user_is_monitor(const struct user *user)
{
    return user_is_administrator(user) || user->spec.is_monitor;
}

bool user_is_writer(const struct user *user)
{
    for (size_t i = 0; user != NULL && i < user->grant_count; i++)
        if (user->grants[i].right == RIGHT_WRITE)
            return true;
    return has_everything(user, RIGHT_WRITE);
}

bool user_may_act_for(const struct user *user, uint64_t mark)
{
    return user_is_administrator(user) || user->mark == mark;
}

static int check(const struct user *user, enum right right, struct destination address, struct error *err)
{
    if (has_everything(user, right))
        return 0;
    for (const struct grant *grant = user->grants; grant < user->grants + user->grant_count; grant++)
        if ((right == RIGHT_ANY || grant->right == right) && strcmp(grant->vhost, address.vhost) == 0 &&
            (grant->kind == ANY_KIND ||
             (grant->kind == address.kind && name_matches(grant->pattern, address.name, true))))
            return 0;
    bool has_vhost = address.vhost[0] != '\0';
    return error_set(err, ERR_DENIED, "user %s has no %s%sright on %s%s%s%s%s", user->spec.name,
                     right != RIGHT_ANY ? right_names[right] : "", right != RIGHT_ANY ? " " : "",
                     has_vhost ? "@" : "", address.vhost, has_vhost ? ":" : "", prefixes[address.kind],
                     address.name);
}

int user_check(const struct user *user, enum right right, struct destination destination, struct error *err)
{
    if (kind_is_temporary(destination.kind) || (right == RIGHT_READ && destination_is_public(destination)))
        return 0;
    return check(user, right, destination, err);
}

int user_check_passage(const struct user *user, enum right right, struct destination exchange,
                       const char *key, struct error *err)
{
    const char *named = key != NULL ? key : ">";
    if (exchange.name[0] == '\0')
        return check(user, right, destination_beside(exchange, KIND_QUEUE, named), err);
    if (strcmp(exchange.name, TOPIC_EXCHANGE_NAME) == 0)
        return check(user, right, destination_beside(exchange, KIND_TOPIC, named), err);
    return check(user, right, exchange, err);
}

int user_check_vhost(const struct user *user, const char *vhost, struct error *err)
{
    if (has_everything(user, RIGHT_ANY))
        return 0;
    for (size_t i = 0; i < user->grant_count; i++)
        if (strcmp(user->grants[i].vhost, vhost) == 0)
            return 0;
    return error_set(err, ERR_DENIED, "user %s has no right in the virtual host %s", user->spec.name,
                     vhost[0] != '\0' ? vhost : "/");
}
