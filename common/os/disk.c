#include "common/disk.h"

#include "common/memory.h"
#include "common/text.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#define WALK_DESCRIPTORS 8
#define ZEROS_SIZE (1 * MIB)

struct file {
    int descriptor;
    char *path;
};

int file_open(struct file **file, const char *path, enum file_mode mode, struct error *err)
{
    bool direct = mode == FILE_DIRECT || mode == FILE_DIRECT_READ;
    int flags = O_CLOEXEC | (mode == FILE_READ || mode == FILE_DIRECT_READ ? O_RDONLY : O_RDWR | O_CREAT);
    int descriptor = open(path, flags | (direct ? O_DIRECT : 0), 0600);
    if (descriptor < 0 && errno == EINVAL && direct)
        descriptor = open(path, flags, 0600);
    if (descriptor < 0)
        return error_from_errno(err, "open %s", path);
    *file = NEW(struct file);
    **file = (struct file){descriptor, memory_copy_text(path)};
    return 0;
}

void file_close(struct file *file)
{
    if (file == NULL)
        return;
    close(file->descriptor);
    free(file->path);
    free(file);
}

static bool may_try_again(struct file *file)
{
    if (errno != EINVAL)
        return errno == EINTR;
    /* Some file systems accept O_DIRECT at open, and then want larger blocks than ours. */
    int flags = fcntl(file->descriptor, F_GETFL);
    return flags >= 0 && (flags & O_DIRECT) != 0 && fcntl(file->descriptor, F_SETFL, flags & ~O_DIRECT) == 0;
}

int file_read(struct file *file, uint64_t offset, void *data, size_t size, struct error *err)
{
    for (size_t done = 0; done < size;) {
        ssize_t result = pread(file->descriptor, (char *)data + done, size - done, (off_t)(offset + done));
        if (result == 0)
            return error_set(err, ERR_DAMAGED, "%s is shorter than it should be", file->path);
        if (result < 0 && !may_try_again(file))
            return error_from_errno(err, "read %s", file->path);
        done += result > 0 ? (size_t)result : 0;
    }
    return 0;
}

int file_write(struct file *file, uint64_t offset, const void *data, size_t size, struct error *err)
{
    for (size_t done = 0; done < size;) {
        ssize_t result =
            pwrite(file->descriptor, (const char *)data + done, size - done, (off_t)(offset + done));
        if (result < 0 && !may_try_again(file))
            return error_from_errno(err, "write %s", file->path);
        done += result > 0 ? (size_t)result : 0;
    }
    return 0;
}

int file_sync(struct file *file, struct error *err)
{
    if (fdatasync(file->descriptor) == 0)
        return 0;
    int rc = error_from_errno(err, "sync %s", file->path);
    /* Linux keeps the pages that it could not write, as clean. The next start would read them, and its own
     * sync would succeed without writing them. */
    posix_fadvise(file->descriptor, 0, 0, POSIX_FADV_DONTNEED);
    return rc;
}

int file_size(struct file *file, uint64_t *size, struct error *err)
{
    struct stat status;
    if (fstat(file->descriptor, &status) != 0)
        return error_from_errno(err, "examine %s", file->path);
    *size = (uint64_t)status.st_size;
    return 0;
}

/* Claims space where there is no fallocate. The sync brings out what a network file system would tell only
 * later. */
static int extend_with_zeros(struct file *file, uint64_t size, struct error *err)
{
    uint64_t offset = 0;
    int rc = file_size(file, &offset, err);
    if (rc != 0 || offset >= size)
        return rc;
    uint8_t *zeros = memset(memory_aligned(DISK_BLOCK_SIZE, ZEROS_SIZE), 0, ZEROS_SIZE);
    for (; rc == 0 && offset < size; offset += ZEROS_SIZE)
        rc = file_write(file, offset, zeros, MINIMUM(ZEROS_SIZE, size - offset), err);
    free(zeros);
    return rc != 0 ? rc : file_sync(file, err);
}

int file_resize(struct file *file, uint64_t size, struct error *err)
{
    int rc = 0;
    if (size > 0 && fallocate(file->descriptor, 0, 0, (off_t)size) != 0)
        rc = errno == EOPNOTSUPP ? extend_with_zeros(file, size, err)
                                 : error_from_errno(err, "claim space for %s", file->path);
    if (rc != 0)
        return rc;
    return ftruncate(file->descriptor, (off_t)size) == 0 ? 0 : error_from_errno(err, "resize %s", file->path);
}

int file_lock(struct file *file, struct error *err)
{
    /* NFS refuses an exclusive lock on a file that is not open for writing. */
    bool only_reads = (fcntl(file->descriptor, F_GETFL) & O_ACCMODE) == O_RDONLY;
    if (flock(file->descriptor, (only_reads ? LOCK_SH : LOCK_EX) | LOCK_NB) == 0)
        return 0;
    bool held = errno == EWOULDBLOCK;
    int rc = error_from_errno(err, "lock %s", file->path);
    return held ? ERR_BUSY : rc;
}

int disk_make_folder(const char *path, struct error *err)
{
    char part[DISK_PATH_MAX];
    char parent[DISK_PATH_MAX];
    size_t size = strlen(path);
    for (size_t end = 1; end <= size; end++) {
        if (end < size && path[end] != '/')
            continue;
        text_copy(part, MINIMUM(end + 1, sizeof part), path);
        bool is_new = mkdir(part, end == size ? 0700 : 0755) == 0;
        if (!is_new && errno != EEXIST)
            return error_from_errno(err, "create %s", part);
        /* The last may exist only because an earlier process died before this sync. Its parent can then be
         * closed to us. */
        int rc = is_new || end == size ? disk_sync_folder(disk_path(parent, part, ".."), err) : 0;
        if (rc != 0 && is_new)
            return rc;
    }
    return 0;
}

int disk_sync_folder(const char *path, struct error *err)
{
    int descriptor = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    int rc = descriptor >= 0 && fsync(descriptor) == 0 ? 0 : error_from_errno(err, "sync %s", path);
    if (descriptor >= 0)
        close(descriptor);
    return rc;
}

int disk_rename(const char *from, const char *to, struct error *err)
{
    return rename(from, to) == 0 ? 0 : error_from_errno(err, "rename %s to %s", from, to);
}

static int remove_one(const char *path, const struct stat *status, int kind, struct FTW *walk)
{
    (void)status;
    (void)kind;
    (void)walk;
    return remove(path);
}

int disk_remove(const char *path, struct error *err)
{
    if (nftw(path, remove_one, WALK_DESCRIPTORS, FTW_DEPTH | FTW_PHYS) == 0 || errno == ENOENT)
        return 0;
    return error_from_errno(err, "remove %s", path);
}

int disk_free_bytes(const char *path, uint64_t *bytes, struct error *err)
{
    struct statvfs status;
    if (statvfs(path, &status) != 0)
        return error_from_errno(err, "measure free space at %s", path);
    *bytes = (uint64_t)status.f_bavail * status.f_frsize;
    return 0;
}

int disk_list(const char *path, disk_visit_fn *visit, void *arg, struct error *err)
{
    struct dirent **entries;
    int count = scandir(path, &entries, NULL, NULL);
    if (count < 0)
        return error_from_errno(err, "list %s", path);
    int rc = 0;
    for (int i = 0; i < count; i++) {
        const char *name = entries[i]->d_name;
        if (rc == 0 && strcmp(name, ".") != 0 && strcmp(name, "..") != 0)
            rc = visit(arg, name, err);
        free(entries[i]);
    }
    free(entries);
    return rc;
}
