#include "client/library/connection/request_queue.h"

#include "proto/frame.h"

struct request *request_new(struct pool *pool, Native__Type type, size_t space_size)
{
    struct request *request = pool_take(pool, sizeof *request + space_size);
    if (request != NULL)
        *request = (struct request){.type = type, .frame = (uint8_t *)request->space};
    return request;
}

struct request *request_new_settle(enum verdict verdict, const char *cause, size_t capacity)
{
    size_t cause_size = strlen(cause) + 1;
    size_t size = capacity * (sizeof(uint64_t) + VARINT_SIZE_MAX) + 2 * cause_size + REQUEST_HEAD_SIZE;
    struct request *request = request_new(NULL, NATIVE__TYPE__SETTLE, size);
    if (request == NULL)
        return NULL;
    request->settle.verdict = verdict;
    request->settle.cause = (char *)(request->space + capacity);
    request->frame = put_bytes((uint8_t *)request->settle.cause, cause, cause_size);
    request->settle.capacity = capacity;
    return request;
}

void request_encode(struct request *request, const void *header)
{
    request->frame_size =
        (size_t)(frame_write_head(request->frame, request->type, header, 0) - request->frame);
}

void request_encode_ending(struct request *request, Native__Type type)
{
    request->type = type;
    if (type == NATIVE__TYPE__COMMIT) {
        Native__Commit commit = NATIVE__COMMIT__INIT;
        commit.request = request->number;
        commit.sequence = request->sequence;
        request_encode(request, &commit);
    } else if (type == NATIVE__TYPE__RESOLVE) {
        Native__Resolve resolve = NATIVE__RESOLVE__INIT;
        resolve.request = request->number;
        resolve.sequence = request->sequence;
        request_encode(request, &resolve);
    } else {
        Native__Rollback rollback = NATIVE__ROLLBACK__INIT;
        rollback.request = request->number;
        request_encode(request, &rollback);
    }
}

/* The ids are always spelled out, so the frame means the same on any connection. */
void request_encode_settle(struct request *request)
{
    Native__Settle settle = NATIVE__SETTLE__INIT;
    settle.request = request->transacted ? 0 : request->number;
    settle.subscription = request->consumer_id;
    settle.n_ids = request->settle.count;
    settle.ids = request->space;
    settle.requeue = request->settle.verdict == VERDICT_REQUEUE;
    settle.reject = request->settle.verdict == VERDICT_REJECT;
    settle.cause = request->settle.cause;
    settle.transacted = request->transacted;
    request_encode(request, &settle);
}
