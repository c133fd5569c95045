/* Users and their rights. Each function of the core that acts for somebody takes the user and checks it, so
 * no protocol decides what is allowed. A NULL user is the broker itself. docs/security.md has the rules. */
#pragma once

#include "broker/model/message.h"
#include "common/error.h"
#include "proto/limits.h"

enum {
    USERS_MAX = 10000,
    USER_GRANTS_MAX = 64, /* patterns of one right */
    PASSWORD_HASH_MAX = 127,
    SIGNING_KEY_MAX = 255,
    PASSWORD_DIGEST_SIZE = 32,
};

#define EVERYTHING "all" /* as a pattern */

enum right {
    RIGHT_READ,
    RIGHT_WRITE,
    RIGHT_ADMIN,
    RIGHTS,
    RIGHT_ANY = RIGHTS, /* for a check: one of them */
};

extern const char *const right_names[RIGHTS];

struct user_spec {
    const char *name;
    const char *password_hash;  /* empty: it logs in by certificate only */
    const char *rights[RIGHTS]; /* patterns, with commas between them */
    bool is_monitor;            /* it sees metrics, connections and all destinations */
    const char *signing_key;    /* for protocols that sign their requests; NULL or empty: none */
};

struct grant;

/* Its spec never changes: a change makes a new one. */
struct user {
    struct user_spec spec;
    uint64_t mark; /* stands for its name; stored on disk */
    bool has_everything[RIGHTS];
    bool is_outdated; /* its account has changed or gone */
    /* For logins: of the password that last matched the hash. Only in memory. */
    bool has_digest;
    uint8_t digest[PASSWORD_DIGEST_SIZE];
    size_t references;
    struct grant *grants;
    size_t grant_count;
};

/* Copies the spec. ERR_INVALID for a bad name or pattern. */
int user_new(struct user **user, const struct user_spec *spec, struct error *err);
/* One with every right, under any name, that has no account. */
struct user *user_new_almighty(const char *name, const char *signing_key);
struct user *user_ref(struct user *user);
/* Accepts NULL. */
void user_unref(struct user *user);

/* It administers everything, and so also the broker. */
bool user_is_administrator(const struct user *user);
bool user_is_monitor(const struct user *user);
/* It has the right to write somewhere. */
bool user_is_writer(const struct user *user);
/* Whether it may use what the user with this mark has made its own. */
bool user_may_act_for(const struct user *user, uint64_t mark);

/* Each check returns 0, or ERR_DENIED with the right that is lacking. They know only the user's patterns;
 * destination_check_right and queue_check_right also know what is whose. */

/* One name or pattern. A temporary destination passes. */
int user_check(const struct user *user, enum right right, struct destination destination, struct error *err);
/* For what passes an exchange under `key`, or with NULL under any key. The exchanges that stand for queues
 * and for topics need the right on those. */
int user_check_passage(const struct user *user, enum right right, struct destination exchange,
                       const char *key, struct error *err);
/* That it has some right there. */
int user_check_vhost(const struct user *user, const char *vhost, struct error *err);
