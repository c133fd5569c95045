#include "broker/store/lock_owner.h"

#include "common/sealed_file.h"

#define OWNER_FILE "tenant"

static const struct sealed_format owner_format = {"TQSHARED", 1};

static int lock_owner_read(struct lock_owner *owner, const char *folder, struct error *err)
{
    struct buffer contents = {0};
    int rc = sealed_file_read(folder, OWNER_FILE, &owner_format, &contents, err);
    struct cursor cursor = cursor_over(contents.data, contents.size);
    owner->token = cursor_u64(&cursor);
    owner->founded_ms = cursor_u64(&cursor);
    buffer_release(&contents);
    return rc;
}

int lock_owner_write(struct lock_owner *owner, const char *folder, struct error *err)
{
    struct lock_owner earlier;
    uint8_t contents[2 * sizeof(uint64_t)];
    if (lock_owner_read(&earlier, folder, err) == 0)
        owner->founded_ms = earlier.founded_ms;
    put_u64(put_u64(contents, owner->token), owner->founded_ms);
    return sealed_file_write(folder, OWNER_FILE, &owner_format, (struct bytes){contents, sizeof contents},
                             err);
}

int lock_owner_check(const struct lock_owner *owner, const char *folder, struct error *err)
{
    struct lock_owner present;
    int rc = lock_owner_read(&present, folder, err);
    if (rc == 0 && present.token != owner->token)
        rc = error_set(err, ERR_IN_USE, "another broker has taken it");
    return rc == 0 ? 0 : error_wrap(err, rc, "the lock of shared store %s is lost", folder);
}
