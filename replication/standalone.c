/* The mode of a broker that runs alone. It holds its folder's lock for as long as it runs. */
#include "common/memory.h"
#include "replication/mode.h"

static int refuse_order(struct mode *mode, enum role_order order, struct error *err)
{
    (void)mode;
    (void)order;
    return error_set(err, ERR_INVALID, "this broker runs alone, without name servers");
}

static struct mode_status status(const struct mode *mode)
{
    return (struct mode_status){mode->role->state, mode->role->epoch, .is_new_group = true};
}

static void describe(const struct mode *mode, struct role_report *report)
{
    if (role_may_serve(mode->role))
        REPORT_SAY(report, "alone", "there are no name servers and no second copy");
}

static void close_standalone(struct mode *mode)
{
    free(mode);
}

int standalone_open(struct mode **mode, const struct mode *base, struct error *err)
{
    static const struct mode_ops ops = {
        .order = refuse_order, .status = status, .describe = describe, .close = close_standalone};
    (void)err;
    *mode = NEW(struct mode);
    mode_init(*mode, base, &ops, CLUSTER__KEEPER__NAMESERVERS, SECOND_COPY_NONE);
    base->role->view.lock =
        (struct lock_view){.record.epoch = base->role->view.last_epoch + 1, .stored = UINT64_MAX};
    return 0;
}
