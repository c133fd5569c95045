/* Frames over a real socket, with large bodies that are read straight into a spool. */
#include "common/os/os.h"
#include "proto/channel.h"
#include "proto/replication.pb-c.h"
#include "tests/unit/dice.h"
#include "tests/unit/unit.h"

#include <sys/socket.h>

enum {
    FRAMES = 400
};

static struct loop *loop;
static struct channel *receiver;
static struct task resume;
static struct blob *sent[FRAMES];
static struct blob *owners[FRAMES];
static size_t received;
static size_t refusals;

static void resume_receiver(void *arg)
{
    (void)arg;
    conn_resume(channel_conn(receiver));
}

static int on_frame(void *arg, const struct frame *frame, struct error *err)
{
    (void)arg;
    (void)err;
    CU_ASSERT_EQUAL(((const Stream__Batch *)frame->header)->commit, received);
    CU_ASSERT(bytes_equal(frame->body, blob_bytes(sent[received])));
    if (dice_below(3) == 0) {
        refusals++;
        loop_defer(loop, &resume);
        return ERR_BUSY;
    }
    owners[received] = frame->owner != NULL && dice_below(4) == 0 ? blob_ref(frame->owner) : NULL;
    if (++received == FRAMES)
        loop_break(loop);
    return 0;
}

static void on_end(void *arg, bool is_malformed, const char *reason)
{
    (void)arg;
    (void)is_malformed;
    (void)reason;
    ASSERT(false);
}

static void bodies_of_any_size_come_whole_and_again_after_a_wait(void)
{
    static const struct channel_handler handler = {.on_frame = on_frame, .on_end = on_end};
    static const size_t sizes[] = {100, 40 * KIB, 200 * KIB, MIB};
    int ends[2];
    size_t kept = 0;
    dice_state = dice_setting("TANDEMQ_SEED", 1);
    loop = loop_new(NULL);
    resume = (struct task){.run = resume_receiver};
    ASSERT(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) == 0);
    struct channel *sender =
        channel_new(loop, socket_adopt(loop, ends[0]), &replication_protocol, &handler, NULL);
    receiver = channel_new(loop, socket_adopt(loop, ends[1]), &replication_protocol, &handler, NULL);
    channel_allow_body(receiver, MIB);
    channel_spool_bodies(receiver, 256 * KIB);
    for (size_t i = 0; i < FRAMES; i++) {
        Stream__Batch header = STREAM__BATCH__INIT;
        header.commit = i;
        sent[i] = blob_new(1 + dice_below(sizes[dice_below(COUNT_OF(sizes))]));
        for (size_t at = 0; at < sent[i]->size; at++)
            sent[i]->data[at] = (uint8_t)(i + at % 251);
        channel_send(sender, STREAM__TYPE__BATCH, &header, sent[i]);
    }
    loop_run(loop);
    channel_close(sender);
    channel_close(receiver);
    loop_free(loop);
    conn_leave_thread();
    for (size_t i = 0; i < FRAMES; i++) {
        CU_ASSERT(owners[i] == NULL || bytes_equal(blob_bytes(owners[i]), blob_bytes(sent[i])));
        kept += owners[i] != NULL;
        blob_unref(owners[i]);
        blob_unref(sent[i]);
    }
    CU_ASSERT(received == FRAMES && refusals > 0 && kept > 0);
}

TESTS(TEST(bodies_of_any_size_come_whole_and_again_after_a_wait));
