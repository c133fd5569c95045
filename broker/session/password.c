#include "broker/session/password.h"

#include <sodium.h>

#define MEMORY_SIZE (19 * MIB)

enum {
    PASSES = 2,
    PASSES_MOST = 4,
    MEMORY_MOST_KIB = 64 * 1024,
};

_Static_assert(PASSWORD_HASH_MAX + 1 == crypto_pwhash_STRBYTES, "any hash fits");

void password_hash(char hash[PASSWORD_HASH_MAX + 1], struct bytes password)
{
    ASSERT(crypto_pwhash_argon2id_str(hash, (const char *)password.data, password.size, PASSES,
                                      MEMORY_SIZE) == 0);
}

bool password_matches(const char *hash, struct bytes password)
{
    char unused[PASSWORD_HASH_MAX + 1];
    if (hash[0] != '\0')
        return crypto_pwhash_argon2id_str_verify(hash, (const char *)password.data, password.size) == 0;
    password_hash(unused, password);
    return false;
}

static bool take_number(const char **text, const char *before, unsigned long most)
{
    char *end;
    if (!text_begins_with(*text, before))
        return false;
    unsigned long number = strtoul(*text + strlen(before), &end, 10);
    *text = end;
    return number > 0 && number <= most;
}

bool password_hash_is_usable(const char *hash)
{
    const char *rest = hash;
    return strlen(hash) <= PASSWORD_HASH_MAX && take_number(&rest, "$argon2id$v=19$m=", MEMORY_MOST_KIB) &&
           take_number(&rest, ",t=", PASSES_MOST) && take_number(&rest, ",p=", 1) &&
           crypto_pwhash_argon2id_str_needs_rehash(hash, PASSES, MEMORY_SIZE) >= 0;
}
