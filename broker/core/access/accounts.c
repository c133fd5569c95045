/* Stored users, and their records. */
#include "broker/core/access/internal.h"

struct user *account_find(struct accounts *accounts, const char *name)
{
    struct account *account = TABLE_FIND_TEXT(by_name, accounts->by_name, name);
    return account != NULL ? account->user : NULL;
}

size_t account_count(const struct accounts *accounts)
{
    return HASH_CNT(by_id, accounts->by_id);
}

void accounts_visit(struct accounts *accounts, void (*visit)(void *arg, const struct user *user), void *arg)
{
    for (const struct account *account = accounts->by_id; account != NULL; account = account->by_id.next)
        visit(arg, account->user);
}

bool account_add(struct accounts *accounts, const Record__User *record, bool is_restored)
{
    struct user_spec spec = {record->name,
                             record->password_hash,
                             {record->read, record->write, record->admin},
                             record->monitor,
                             record->signing_key};
    struct user *user;
    if (account_find(accounts, record->name) != NULL || user_new(&user, &spec, ERROR_IGNORED) != 0)
        return false;
    struct account *account = NEW(struct account);
    account->id = record->id;
    account->user = user;
    definition_begin(accounts->checkpoint, &account->definition, key_of(ROW_USER, record->id), record,
                     is_restored);
    TABLE_ADD_ID(by_id, accounts->by_id, account->id, account);
    TABLE_ADD(by_name, accounts->by_name, user->spec.name, strlen(user->spec.name), account);
    return true;
}

static void account_free(struct accounts *accounts, struct account *account)
{
    HASH_DELETE(by_id, accounts->by_id, account);
    HASH_DELETE(by_name, accounts->by_name, account);
    definition_end(accounts->checkpoint, &account->definition);
    account->user->is_outdated = true;
    user_unref(account->user);
    free(account);
}

bool account_apply_delete(struct accounts *accounts, uint64_t id)
{
    struct account *account = TABLE_FIND_ID(by_id, accounts->by_id, id);
    if (account != NULL)
        account_free(accounts, account);
    return account != NULL;
}

static bool is_same(const struct user_spec *a, const struct user_spec *b)
{
    for (enum right right = 0; right < RIGHTS; right++)
        if (strcmp(a->rights[right], b->rights[right]) != 0)
            return false;
    return strcmp(a->password_hash, b->password_hash) == 0 && a->is_monitor == b->is_monitor &&
           strcmp(a->signing_key, b->signing_key != NULL ? b->signing_key : "") == 0;
}

int account_put(struct accounts *accounts, const struct user_spec *spec, struct error *err)
{
    const struct account *old = TABLE_FIND_TEXT(by_name, accounts->by_name, spec->name);
    struct user *checked;
    if (old != NULL && is_same(&old->user->spec, spec))
        return 0;
    if (old == NULL && account_count(accounts) >= USERS_MAX)
        return error_set(err, ERR_LIMIT, "the broker has %d users, which is the limit", USERS_MAX);
    int rc = user_new(&checked, spec, err);
    if (rc != 0)
        return rc;
    if (old != NULL) /* after which `spec` may be gone, if it borrows from the old one */
        base_record_deletion(accounts->base, old->id);
    Record__User record = RECORD__USER__INIT;
    record.id = accounts->base->next_id;
    record.name = (char *)checked->spec.name;
    record.password_hash = (char *)checked->spec.password_hash;
    record.read = (char *)checked->spec.rights[RIGHT_READ];
    record.write = (char *)checked->spec.rights[RIGHT_WRITE];
    record.admin = (char *)checked->spec.rights[RIGHT_ADMIN];
    record.signing_key = (char *)checked->spec.signing_key;
    record.monitor = checked->spec.is_monitor;
    base_record(accounts->base, RECORD__TYPE__USER, &record);
    user_unref(checked);
    return 0;
}

int account_remove(struct accounts *accounts, const char *name, struct error *err)
{
    const struct account *account = TABLE_FIND_TEXT(by_name, accounts->by_name, name);
    if (account == NULL)
        return error_set(err, ERR_NOT_FOUND, "the user %.255s does not exist", name);
    base_record_deletion(accounts->base, account->id);
    return 0;
}

struct accounts *accounts_new(struct checkpoint *checkpoint)
{
    struct accounts *accounts = NEW(struct accounts);
    *accounts = (struct accounts){.base = checkpoint->base, .checkpoint = checkpoint};
    return accounts;
}

void accounts_free(struct accounts *accounts)
{
    while (accounts->by_id != NULL)
        account_free(accounts, accounts->by_id);
    free(accounts);
}
