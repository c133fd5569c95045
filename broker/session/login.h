/* Who a client is, for every protocol. A password is checked against its slow hash on a thread of its own,
 * once; after that a keyed digest in memory recognises it. */
#pragma once

#include "broker/model/user.h"
#include "common/socket.h"

struct core;

#define ADMIN_NAME "admin" /* the user whose password is in the configuration */

enum {
    LOGIN_WINDOW_MS = 60000,        /* in which failures count, from the first of them */
    LOGIN_HOST_FAILURES_TIMES = 10, /* a host may fail this many times as often as one user there */
    LOGIN_TALLIES_MAX = 16384,      /* past it the oldest is forgotten */
};

struct logins;

typedef bool signature_fn(const void *request, const char *key);

struct credentials {
    struct bytes name; /* empty: that of its certificate */
    struct bytes password;
    const struct socket *socket;
    bool is_vouched_for; /* another broker has seen a certificate with that name */
    /* Optional: checks the request against the user's signing key, in place of a password. That never waits.
     */
    signature_fn *is_signed_with;
    const void *request;
};

/* One client's wait. It lives inside its owner, who sets the last two. */
struct login {
    struct list node;
    bool has_failed;
    callback_fn *wake;
    void *arg;
};

/* `admin_password` may be empty. */
struct logins *logins_new(struct loop *loop, const char *admin_password, uint64_t failures_max);
/* All logins must have been abandoned. Accepts NULL. */
void logins_free(struct logins *logins);

/* Otherwise any credentials get every right. */
bool logins_are_required(const struct logins *logins, const struct core *core);

/* 0: the caller has a reference to the user. ERR_BUSY: ask again, with the same credentials, after `wake`.
 * ERR_DENIED, or ERR_LIMIT after too many failures. */
int login_try(struct logins *logins, struct login *login, struct core *core,
              const struct credentials *credentials, struct user **user, struct error *err);
void login_abandon(struct logins *logins, struct login *login);

/* Stands for what the user logs in with. */
uint64_t user_credentials_mark(const struct user *user);
/* For one who has logged in to another broker: a reference to that user, unless it is gone or has other
 * credentials by now. */
struct user *logins_recall(const struct logins *logins, struct core *core, const char *name,
                           uint64_t credentials);

/* The thread that is for password.h. */
struct worker *logins_worker(struct logins *logins);
