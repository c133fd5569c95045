/* Taking the group out of its cluster: draining it, and retiring it once nothing is left. */
#include "broker/admin/streams.h"
#include "broker/core/stats.h"
#include "broker/core/stream/stream.h"
#include "broker/core/transaction/transaction.h"
#include "common/log.h"

#include <inttypes.h>

struct remainder {
    uint64_t messages;
    uint64_t unread;    /* by consumer groups, once for each */
    uint64_t unclaimed; /* in streams without a consumer group */
    uint64_t subscriptions;
    uint64_t transactions;
};

static void count_queue(void *arg, const struct queue_stats *queue)
{
    struct remainder *left = arg;
    left->messages += queue->waiting + queue->unacknowledged;
    left->subscriptions += queue->subscription != NULL && queue->is_durable;
}

static void count_stream(void *arg, struct stream *stream)
{
    struct remainder *left = arg;
    struct stream_readers readers = stream_count_readers(stream);
    left->unread += readers.total_lag;
    left->unclaimed += readers.groups == 0 ? stream_inspect(stream).messages : 0;
}

static void count_branch(void *left, struct bytes xid)
{
    (void)xid;
    ((struct remainder *)left)->transactions++;
}

static struct remainder count_remainder(struct core *core)
{
    struct remainder left = {0};
    queues_visit_stats(core, count_queue, &left);
    streams_visit(core->streams, count_stream, &left);
    branches_visit(core->transactions, NULL, count_branch, &left);
    return left;
}

void serve_drain(struct call *call)
{
    struct remainder left = count_remainder(call->core);
    call_answer(call, HTTP_OK,
                json_pack("{sb so so so so so}", "draining", call->core->is_draining, "messages",
                          json_of_count(left.messages), "unread", json_of_count(left.unread), "unclaimed",
                          json_of_count(left.unclaimed), "subscriptions", json_of_count(left.subscriptions),
                          "transactions", json_of_count(left.transactions)));
}

void serve_change_drain(struct call *call)
{
    bool is_draining = strcmp(http_method(call->request), "PUT") == 0;
    if (call->admin->config->nameservers.count == 0) {
        call_fail(call, HTTP_CONFLICT,
                  "a lone broker is in no cluster, so its producers have no other group");
        return;
    }
    core_set_draining(call->core, is_draining);
    log_info("%s has %s draining the group", call_actor(call), is_draining ? "begun" : "ended");
    serve_drain(call);
}

void serve_retire(struct call *call)
{
    struct remainder left = count_remainder(call->core);
    uint64_t is_forced;
    if (!call_number(call, "force", 0, 1, &is_forced))
        return;
    if (!call->core->is_draining)
        call_fail(call, HTTP_CONFLICT, "the group is not draining; `tandemq drain` comes first");
    else if (!is_forced &&
             left.messages + left.unread + left.unclaimed + left.subscriptions + left.transactions > 0)
        call_fail(call, HTTP_CONFLICT,
                  "the group still has %" PRIu64 " messages in queues, %" PRIu64
                  " that consumer groups have not read, %" PRIu64
                  " in streams without a consumer group, %" PRIu64 " durable subscriptions and %" PRIu64
                  " prepared transactions",
                  left.messages, left.unread, left.unclaimed, left.subscriptions, left.transactions);
    else
        call_command(call, COMMAND_RETIRE);
}
