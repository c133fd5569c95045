/* A backup as the answer to a request. */
#include "broker/admin/call.h"
#include "broker/backup/producer.h"
#include "common/log.h"
#include "common/memory.h"

#define PULL_SIZE (256 * KIB)

struct download {
    struct backup *backup;
    struct user *user;
    struct buffer first; /* read before the answer began, so that an early failure can say why */
};

static void ignore_wake(void *arg)
{
    (void)arg; /* it is polled */
}

static int read_more(struct backup *backup, struct buffer *out, struct error *err)
{
    size_t size = 0;
    int rc = backup_read(backup, buffer_reserve(out, PULL_SIZE), PULL_SIZE, &size, err);
    out->size += rc == 0 ? size : 0;
    if (rc == 0 && size == 0)
        return ERR_NOT_FOUND;
    return rc == ERR_NOT_FOUND ? ERR_IO : rc;
}

static int pull(void *arg, struct buffer *out)
{
    struct download *download = arg;
    struct error err;
    if (download->first.size > 0) {
        buffer_append(out, download->first.data, download->first.size);
        buffer_release(&download->first);
        return 0;
    }
    if (!download->user->is_outdated)
        return read_more(download->backup, out, &err);
    log_warning("the backup has failed: its user has been changed or removed");
    return ERR_DENIED;
}

static void download_free(void *arg)
{
    struct download *download = arg;
    backup_close(download->backup);
    user_unref(download->user);
    buffer_release(&download->first);
    free(download);
}

static void release(struct call *call)
{
    download_free(call->work);
}

static void await_first_bytes(struct call *call)
{
    struct download *download = call->work;
    struct error err;
    int rc = read_more(download->backup, &download->first, &err);
    if (rc == 0) {
        call->release = NULL;
        call_answer_gradually(call, "application/octet-stream",
                              &(struct http_stream){pull, download_free, download});
    } else if (rc != ERR_BUSY) {
        call_fail(call, HTTP_CONFLICT, "%s", err.text);
    }
}

void serve_backup(struct call *call)
{
    struct download *download = NEW(struct download);
    struct error err;
    download->user = user_ref(call->session.user);
    call->work = download;
    call->release = release;
    session_admit(&call->session);
    session_await_commit(&call->session);
    struct backup_setup setup = {call->session.barrier, BACKUP_PATIENCE_MS, ignore_wake, NULL};
    if (backup_open(&download->backup, broker_store(call->admin->broker), &setup, &err) != 0) {
        call_fail(call, HTTP_CONFLICT, "%s", err.text);
        return;
    }
    log_info("%s is taking a backup", call_actor(call));
    call_go_on(call, await_first_bytes);
}
