#include "broker/session/login.h"

#include "broker/core/access/access.h"
#include "broker/core/core.h"
#include "broker/session/password.h"
#include "common/log.h"
#include "common/secret.h"
#include "common/table.h"
#include "common/text.h"

#include <sodium.h>
#include <stdio.h>

/* A login's name, and where it comes from. */
struct claim {
    char host[ADDRESS_TEXT_MAX];
    char name[USER_NAME_MAX + 1];
    uint8_t digest[PASSWORD_DIGEST_SIZE];
};

/* Failures of one host, or of one name on it. The table is in the order of their beginning. */
struct tally {
    UT_hash_handle by_key;
    uint64_t began_ms;
    uint64_t count;
    char key[];
};

/* The one slow check that is under way. */
struct check {
    struct job job;
    bool is_running;
    struct login *login; /* NULL if it has been abandoned */
    struct user *user;   /* NULL if there is none of that name */
    struct claim claim;
    uint8_t password[SECRET_SIZE_MAX];
    size_t password_size;
    bool matches;
};

struct logins {
    struct loop *loop;
    struct worker *worker; /* made when it is first needed */
    struct user *admin;    /* NULL without its password */
    uint8_t digest_key[crypto_generichash_KEYBYTES];
    uint64_t failures_max;
    struct tally *tallies;
    struct check check;
    struct list waiting;
    struct log_limit complaints;
};

static void make_digest(uint8_t digest[PASSWORD_DIGEST_SIZE], const struct logins *logins,
                        struct bytes password)
{
    crypto_generichash(digest, PASSWORD_DIGEST_SIZE, password.data, password.size, logins->digest_key,
                       sizeof logins->digest_key);
}

struct logins *logins_new(struct loop *loop, const char *admin_password, uint64_t failures_max)
{
    struct logins *logins = NEW(struct logins);
    logins->loop = loop;
    logins->failures_max = failures_max;
    list_init(&logins->waiting);
    for (size_t i = 0; i < sizeof logins->digest_key; i += sizeof(uint64_t))
        put_u64(logins->digest_key + i, loop_random(loop));
    if (admin_password[0] != '\0') {
        logins->admin = user_new_almighty(ADMIN_NAME, admin_password);
        logins->admin->has_digest = true;
        make_digest(logins->admin->digest, logins, bytes_of_text(admin_password));
    }
    return logins;
}

static void forget_oldest(struct logins *logins)
{
    struct tally *oldest = logins->tallies;
    HASH_DELETE(by_key, logins->tallies, oldest);
    free(oldest);
}

void logins_free(struct logins *logins)
{
    if (logins == NULL)
        return;
    worker_free(logins->worker);
    while (logins->tallies != NULL)
        forget_oldest(logins);
    user_unref(logins->admin);
    free(logins);
}

struct worker *logins_worker(struct logins *logins)
{
    if (logins->worker == NULL)
        logins->worker = worker_new(logins->loop, "passwords");
    return logins->worker;
}

bool logins_are_required(const struct logins *logins, const struct core *core)
{
    return logins->admin != NULL || account_count(core->accounts) > 0;
}

/* `name` is NULL for the whole host. Adds `more` failures, and gives their number. */
static uint64_t tally(struct logins *logins, const char *host, const char *name, uint64_t more)
{
    char key[ADDRESS_TEXT_MAX + USER_NAME_MAX + 2];
    size_t size =
        (size_t)snprintf(key, sizeof key, "%s%s%s", host, name != NULL ? " " : "", name != NULL ? name : "");
    uint64_t now_ms = loop_now_ms(logins->loop);
    while (logins->tallies != NULL && now_ms - logins->tallies->began_ms >= LOGIN_WINDOW_MS)
        forget_oldest(logins);
    struct tally *found = TABLE_FIND(by_key, logins->tallies, key, size);
    if (found == NULL && more > 0) {
        if (HASH_CNT(by_key, logins->tallies) == LOGIN_TALLIES_MAX)
            forget_oldest(logins);
        found = memory_zeroed(sizeof *found + size);
        found->began_ms = now_ms;
        memcpy(found->key, key, size);
        TABLE_ADD(by_key, logins->tallies, found->key, size, found);
    }
    return found != NULL ? found->count += more : 0;
}

static void note_failure(struct logins *logins, const struct claim *claim, const struct user *user)
{
    tally(logins, claim->host, NULL, 1);
    bool is_shut_out = tally(logins, claim->host, claim->name, 1) >= logins->failures_max;
    /* What is not a user's name may be a password in the wrong field. */
    if (log_limit_allows(&logins->complaints, loop_now_ms(logins->loop)))
        log_warning("a login from %s has failed, for %s%s%s", claim->host,
                    user != NULL ? "the user " : "no known user", user != NULL ? claim->name : "",
                    is_shut_out ? "; that name is refused there for up to a minute" : "");
}

static void run_check(void *arg)
{
    struct check *check = &((struct logins *)arg)->check;
    check->matches = password_matches(check->user != NULL ? check->user->spec.password_hash : "",
                                      (struct bytes){check->password, check->password_size});
    sodium_memzero(check->password, sizeof check->password);
}

static void finish_check(void *arg)
{
    struct logins *logins = arg;
    struct check *check = &logins->check;
    if (check->matches) {
        memcpy(check->user->digest, check->claim.digest, PASSWORD_DIGEST_SIZE);
        check->user->has_digest = true;
    } else {
        note_failure(logins, &check->claim, check->user);
    }
    if (check->login != NULL)
        check->login->has_failed = !check->matches;
    user_unref(check->user);
    *check = (struct check){0};
    for (const struct login *login; (login = LIST_POP(const struct login, &logins->waiting, node)) != NULL;)
        login->wake(login->arg);
}

/* The others wait for the running one, which may prove their password too. */
static int wait_for_check(struct logins *logins, struct login *login, const struct claim *claim,
                          struct user *user, struct bytes password)
{
    struct check *check = &logins->check;
    list_append(&logins->waiting, &login->node);
    if (check->is_running)
        return ERR_BUSY;
    *check = (struct check){
        .job = {.run = run_check, .done = finish_check, .arg = logins},
        .is_running = true,
        .login = login,
        .user = user != NULL ? user_ref(user) : NULL,
        .claim = *claim,
        .password_size = password.size,
    };
    put_bytes(check->password, password.data, password.size);
    worker_submit(logins_worker(logins), &check->job);
    return ERR_BUSY;
}

void login_abandon(struct logins *logins, struct login *login)
{
    list_remove(&login->node);
    if (logins->check.login == login)
        logins->check.login = NULL;
}

static int refuse_for_now(struct error *err)
{
    return error_set(err, ERR_LIMIT, "too many logins have failed; wait for a minute");
}

static int try_password(struct logins *logins, struct login *login, struct claim *claim, struct user *user,
                        struct bytes password, struct error *err)
{
    bool has_failed = login->has_failed;
    login->has_failed = false;
    if (has_failed || password.size == 0 || password.size > SECRET_SIZE_MAX)
        return error_set(err, ERR_DENIED, "the user name or the password is wrong");
    if (tally(logins, claim->host, claim->name, 0) >= logins->failures_max)
        return refuse_for_now(err);
    make_digest(claim->digest, logins, password);
    if (user != NULL && user->has_digest &&
        sodium_memcmp(user->digest, claim->digest, PASSWORD_DIGEST_SIZE) == 0)
        return 0;
    if (tally(logins, claim->host, NULL, 0) < LOGIN_HOST_FAILURES_TIMES * logins->failures_max)
        return wait_for_check(logins, login, claim, user, password);
    /* Known passwords still pass, since a proxy is one host for all. So a guess at one must still count. */
    if (user != NULL && user->has_digest)
        tally(logins, claim->host, claim->name, 1);
    return refuse_for_now(err);
}

static int try_signature(struct logins *logins, const struct claim *claim, const struct user *user,
                         const struct credentials *credentials, struct error *err)
{
    const char *key = user != NULL ? user->spec.signing_key : "";
    if (tally(logins, claim->host, claim->name, 0) >= logins->failures_max)
        return refuse_for_now(err);
    if (credentials->is_signed_with(credentials->request, key) && key[0] != '\0')
        return 0;
    note_failure(logins, claim, user);
    return error_set(err, ERR_DENIED, "the user name or the signature is wrong");
}

static void read_claim(struct claim *claim, const struct credentials *credentials)
{
    struct bytes name = credentials->name;
    bool is_usable = name.size <= USER_NAME_MAX && bytes_are_text(name);
    TEXT_COPY(claim->host, socket_peer(credentials->socket));
    char *port = strrchr(claim->host, ':');
    if (port != NULL)
        *port = '\0';
    *put_bytes((uint8_t *)claim->name, name.data, is_usable ? name.size : 0) = '\0';
}

static struct user *find_user(const struct logins *logins, struct core *core, const char *name)
{
    return strcmp(name, ADMIN_NAME) == 0 ? logins->admin : account_find(core->accounts, name);
}

/* Each broker has its own password for the administrator. */
uint64_t user_credentials_mark(const struct user *user)
{
    const struct user_spec *spec = &user->spec;
    if (strcmp(spec->name, ADMIN_NAME) == 0)
        return 0;
    return group_of(bytes_of_text(spec->password_hash != NULL ? spec->password_hash : "")) ^
           group_of(bytes_of_text(spec->signing_key != NULL ? spec->signing_key : ""));
}

struct user *logins_recall(const struct logins *logins, struct core *core, const char *name,
                           uint64_t credentials)
{
    if (!logins_are_required(logins, core))
        return user_new_almighty(name, "");
    struct user *user = find_user(logins, core, name);
    return user != NULL && user_credentials_mark(user) == credentials ? user_ref(user) : NULL;
}

int login_try(struct logins *logins, struct login *login, struct core *core,
              const struct credentials *credentials, struct user **result, struct error *err)
{
    _Static_assert((int)PEER_NAME_MAX == (int)USER_NAME_MAX, "a certificate's name fits");
    struct claim claim;
    read_claim(&claim, credentials);
    bool is_certified = credentials->name.size == 0 && socket_peer_name(credentials->socket, claim.name);
    if (!logins_are_required(logins, core)) {
        *result = user_new_almighty(claim.name, "");
        return 0;
    }
    struct user *user = find_user(logins, core, claim.name);
    int rc;
    if (is_certified || credentials->is_vouched_for)
        rc = user != NULL ? 0
                          : error_set(err, ERR_DENIED, "no user has the certificate's name, %s", claim.name);
    else if (credentials->name.size == 0)
        rc = error_set(err, ERR_DENIED, "a user name and a password are needed");
    else if (credentials->is_signed_with != NULL)
        rc = try_signature(logins, &claim, user, credentials, err);
    else
        rc = try_password(logins, login, &claim, user, credentials->password, err);
    if (rc == 0)
        *result = user_ref(user);
    return rc;
}
