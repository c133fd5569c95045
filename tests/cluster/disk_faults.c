/* For LD_PRELOAD: file systems that a test cannot mount.
 *   DISK_WITHOUT_FALLOCATE  if it is set, there is no fallocate.
 *   DISK_OVER_QUOTA         while this file exists, nothing can be written below DISK_FOLDER, although the
 *                           disk has room. As on a file system that copies on write, claimed space is no
 * help. */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#define EXPORTED __attribute__((visibility("default")))

static bool is_over_quota(int descriptor)
{
    char link[PATH_MAX];
    char path[PATH_MAX] = {0};
    const char *mark = getenv("DISK_OVER_QUOTA");
    const char *folder = getenv("DISK_FOLDER");
    if (mark == NULL || folder == NULL || access(mark, F_OK) != 0)
        return false;
    snprintf(link, sizeof link, "/proc/self/fd/%d", descriptor);
    if (readlink(link, path, sizeof path - 1) < 0 || strncmp(path, folder, strlen(folder)) != 0)
        return false;
    errno = EDQUOT;
    return true;
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name) */
EXPORTED ssize_t write(int descriptor, const void *data, size_t size)
{
    return is_over_quota(descriptor) ? -1 : syscall(SYS_write, descriptor, data, size);
}

EXPORTED ssize_t pwrite(int descriptor, const void *data, size_t size, off_t offset)
{
    return is_over_quota(descriptor) ? -1 : syscall(SYS_pwrite64, descriptor, data, size, offset);
}

EXPORTED int fallocate(int descriptor, int mode, off_t offset, off_t size)
{
    if (getenv("DISK_WITHOUT_FALLOCATE") != NULL) {
        errno = EOPNOTSUPP;
        return -1;
    }
    return is_over_quota(descriptor) ? -1 : (int)syscall(SYS_fallocate, descriptor, mode, offset, size);
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
