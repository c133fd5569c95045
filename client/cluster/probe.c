#include "client/cluster/view.h"

#include "common/clock.h"
#include "common/units.h"

enum {
    POLL_MAX_MS = 60000
};

void probe_start(struct probe *probe, const struct address *address, struct ssl_ctx_st *trust,
                 const struct protocol *protocol, unsigned type, const void *header)
{
    *probe = (struct probe){.address = *address};
    probe->waiting =
        frame_socket_open(&probe->socket, protocol, address, trust, type, header, &probe->failure) == 0;
}

/* False if none of them is waiting. */
static bool poll_once(struct probe *probes, size_t count, uint64_t timeout_ms)
{
    struct socket_set set = {0};
    for (size_t i = 0; i < count; i++)
        if (probes[i].waiting)
            ASSERT(socket_set_add(&set, &probes[i].socket));
    if (set.count == 0)
        return false;
    socket_set_poll(&set, -1, (int)MINIMUM(timeout_ms, (uint64_t)POLL_MAX_MS));
    socket_set_release(&set);
    for (struct probe *probe = probes; probe < probes + count; probe++) {
        if (!probe->waiting)
            continue;
        int rc = frame_socket_answer(&probe->socket, &probe->answer, &probe->failure);
        probe->waiting = rc == ERR_BUSY;
        probe->answered = rc == 0;
    }
    return true;
}

void probe_wait(struct probe *probes, size_t count, uint64_t timeout_ms)
{
    char timeout[UNITS_TEXT_MAX];
    uint64_t started_ms = clock_ms();
    uint64_t spent_ms = 0;

    while (spent_ms < timeout_ms && poll_once(probes, count, timeout_ms - spent_ms))
        spent_ms = clock_ms() - started_ms;
    for (size_t i = 0; i < count; i++) {
        if (probes[i].waiting)
            error_format(&probes[i].failure, "no answer in %s", units_format_duration(timeout, timeout_ms));
        probes[i].waiting = false;
    }
}
