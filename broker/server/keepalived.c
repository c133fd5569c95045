#include "broker/server/keepalived.h"

#include "common/disk.h"
#include "common/log.h"

#include <stdio.h>
#include <string.h>

enum {
    RANK_NEVER = -254, /* keepalived's state FAULT */
    RANK_LEAVING = 0,
    RANK_WITH_SLAVE = 10,
    RANK_ALONE = 20,
    LEAVING_MS = 5000,
};

static int write_rank(struct keepalived *keepalived, int rank, struct error *err)
{
    char draft[DISK_PATH_MAX];
    char text[sizeof "-254\n"];
    struct file *file = NULL;
    snprintf(draft, sizeof draft, "%s.new", keepalived->path);
    snprintf(text, sizeof text, "%d\n", rank);
    keepalived->rank = rank;
    int rc = disk_remove(draft, err);
    if (rc == 0)
        rc = file_open(&file, draft, FILE_WRITE, err);
    if (rc == 0)
        rc = file_write(file, 0, text, strlen(text), err);
    file_close(file);
    if (rc == 0)
        rc = disk_rename(draft, keepalived->path, err);
    return rc != 0 ? error_wrap(err, rc, "--keepalived-file") : 0;
}

int keepalived_open(struct keepalived *keepalived, struct error *err)
{
    return keepalived->path[0] != '\0' ? write_rank(keepalived, RANK_NEVER, err) : 0;
}

static void set_rank(struct keepalived *keepalived, int rank)
{
    struct error err;
    bool had_failed = keepalived->has_failed;
    keepalived->has_failed = write_rank(keepalived, rank, &err) != 0;
    if (keepalived->has_failed && !had_failed)
        log_error("%s", err.text);
}

void keepalived_update(struct keepalived *keepalived, bool serves, bool has_slave)
{
    int idle_rank = keepalived->leaving_ms > 0 ? RANK_LEAVING : RANK_NEVER;
    int rank = !serves ? idle_rank : has_slave ? RANK_WITH_SLAVE : RANK_ALONE;
    if (serves)
        keepalived->leaving_ms = LEAVING_MS;
    if (rank != keepalived->rank && keepalived->path[0] != '\0')
        set_rank(keepalived, rank);
}

void keepalived_tick(struct keepalived *keepalived, uint64_t elapsed_ms)
{
    keepalived->leaving_ms -= MINIMUM(keepalived->leaving_ms, elapsed_ms);
    if (keepalived->has_failed)
        set_rank(keepalived, keepalived->rank);
}
