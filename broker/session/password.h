/* Passwords' hashes: Argon2id, in libsodium's text form. Making and checking one takes tens of milliseconds,
 * so neither is for the loop's thread. */
#pragma once

#include "broker/model/user.h"

void password_hash(char hash[PASSWORD_HASH_MAX + 1], struct bytes password);
/* An empty hash matches nothing, and takes as long. */
bool password_matches(const char *hash, struct bytes password);

/* Whether a hash from elsewhere is of that form, and not so costly that it could hold up all logins. */
bool password_hash_is_usable(const char *hash);
