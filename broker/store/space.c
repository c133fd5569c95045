/* Keeping room on the disk, so that consumers can drain a broker whose disk is full.
 *
 * Sends are refused while less than the reserve is free. Because something else may fill the disk too, a
 * ballast file holds another half of the reserve, and is given up when the rest is nearly gone. */
#include "broker/store/store_internal.h"

#define BALLAST_NAME "ballast"

void space_drop_ballast(const char *folder)
{
    char path[DISK_PATH_MAX];
    disk_remove(disk_path(path, folder, BALLAST_NAME), ERROR_IGNORED);
}

static bool ballast_has_size(const char *folder, uint64_t wanted, bool make)
{
    char path[DISK_PATH_MAX];
    struct file *file = NULL;
    uint64_t size = 0;
    int rc =
        file_open(&file, disk_path(path, folder, BALLAST_NAME), make ? FILE_WRITE : FILE_READ, ERROR_IGNORED);
    if (rc == 0 && make)
        rc = file_resize(file, wanted, ERROR_IGNORED);
    if (rc == 0)
        rc = file_size(file, &size, ERROR_IGNORED);
    file_close(file);
    if (rc != 0 && make)
        space_drop_ballast(folder);
    return rc == 0 && size == wanted;
}

uint64_t space_check(const char *folder, uint64_t reserve, uint64_t expected_bytes)
{
    uint64_t free_bytes = 0;
    uint64_t ballast = reserve / 2;
    if (disk_free_bytes(folder, &free_bytes, ERROR_IGNORED) != 0)
        return SPACE_LACK_UNKNOWN;
    if (free_bytes < reserve / 4)
        space_drop_ballast(folder);
    bool has_ballast = free_bytes >= reserve / 4 && ballast_has_size(folder, ballast, false);
    uint64_t needed = reserve + expected_bytes + (has_ballast ? 0 : ballast);
    if (free_bytes < needed)
        return needed - free_bytes;
    return has_ballast || ballast_has_size(folder, ballast, true) ? 0 : SPACE_LACK_UNKNOWN;
}
