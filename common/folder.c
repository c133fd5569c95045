#include "common/folder.h"

#include <stdarg.h>
#include <stdio.h>

const char *disk_path(char out[DISK_PATH_MAX], const char *folder, const char *format, ...)
{
    char name[DISK_NAME_MAX + 1];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(name, sizeof name, format, arguments);
    va_end(arguments);
    ASSERT(snprintf(out, DISK_PATH_MAX, "%s/%s", folder, name) < DISK_PATH_MAX);
    return out;
}

static int refuse_stranger(void *arg, const char *name, struct error *err)
{
    (void)arg;
    if (strcmp(name, FOLDER_LOCK) == 0 || strcmp(name, FOLDER_IDENTITY ".new") == 0 ||
        strcmp(name, FOLDER_SHARED_MARK) == 0 || strcmp(name, "lost+found") == 0)
        return 0;
    return error_set(err, ERR_INVALID,
                     "it holds '%s' but no TandemQ identity file; give an empty or new folder", name);
}

static int read_identity(const char *path, const struct sealed_format *format, struct buffer *identity,
                         struct error *err)
{
    identity->size = 0;
    int rc = sealed_file_read(path, FOLDER_IDENTITY, format, identity, err);
    if (rc != ERR_NOT_FOUND)
        return rc;
    rc = disk_list(path, refuse_stranger, NULL, err);
    if (rc == 0)
        return ERR_NOT_FOUND;
    /* The files may be those of a process that has just made the folder its own. */
    return sealed_file_read(path, FOLDER_IDENTITY, format, identity, ERROR_IGNORED) == 0 ? 0 : rc;
}

int folder_lock(const char *path, enum file_mode mode, struct file **lock, struct error *err)
{
    char lock_path[DISK_PATH_MAX];
    int rc = file_open(lock, disk_path(lock_path, path, FOLDER_LOCK), mode, err);
    if (rc == 0)
        rc = file_lock(*lock, err);
    return rc == ERR_BUSY ? error_set(err, rc, "another process is using it") : rc;
}

int folder_claim(const char *path, const struct sealed_format *format, struct file **lock,
                 struct buffer *identity, struct error *err)
{
    *lock = NULL;
    int rc = disk_make_folder(path, err);
    if (rc != 0)
        return error_wrap(err, ERR_IO, "data folder %s", path);
    /* Read twice: before the lock file is made, to leave a stranger's folder alone, and again under the lock.
     */
    rc = read_identity(path, format, identity, err);
    if (rc == 0 || rc == ERR_NOT_FOUND)
        rc = folder_lock(path, FILE_WRITE, lock, err);
    if (rc == 0) /* an earlier process may have died between a rename and its sync */
        rc = disk_sync_folder(path, err);
    if (rc == 0)
        rc = read_identity(path, format, identity, err);
    if (rc == 0)
        sealed_file_mend(path, FOLDER_IDENTITY);
    if (rc == 0 || (rc == ERR_NOT_FOUND && *lock != NULL))
        return rc;
    file_close(*lock);
    *lock = NULL;
    return error_wrap(err, rc == ERR_NOT_FOUND ? ERR_IO : rc, "data folder %s", path);
}
