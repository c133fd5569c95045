#include "common/conn.h"

#include "common/memory.h"

#define READ_SIZE (256 * KIB)
#define READ_SIZE_LEAST (16 * KIB) /* a record of TLS */
#define VECTORS_MAX 256
#define REST_READS_MAX 64
#define BULK_FROM (16 * KIB) /* of a patient connection's output */
#define BULK_STEP (1 * MIB)  /* after which the others have their turn */

struct conn {
    struct loop *loop;
    struct socket *socket; /* NULL once closed */
    const struct conn_handler *handler;
    void *arg;
    struct buffer input; /* only what the handler left, so an idle connection holds nothing */
    size_t input_used;   /* of that */
    size_t expected_size;
    uint8_t *diversion; /* where the next read goes instead, or NULL */
    size_t diversion_size;
    size_t *diverted;
    bool reads_little; /* once, because the next bytes may be diverted too */
    struct chain output;
    struct task flush;
    struct task late_flush;
    struct task replay;
    struct task release;
    uint64_t bytes_read;
    uint64_t bytes_sent;
    uint64_t read_at_flush;
    bool paused;
    bool write_blocked;
    bool is_patient;
    bool reads_to_end;
    bool output_has_failed;
    bool input_has_ended;
    callback_fn *on_input_end;
};

static _Thread_local uint8_t *read_space;

void conn_leave_thread(void)
{
    free(read_space);
    read_space = NULL;
}

static void update_interest(struct conn *conn)
{
    if (conn->socket != NULL)
        socket_want(conn->socket, !conn->paused && !conn->input_has_ended,
                    conn->write_blocked && !conn->output_has_failed);
}

static void report_end(struct conn *conn, const struct error *err)
{
    conn->handler->on_end(conn->arg, err->text);
    ASSERT(conn->socket == NULL);
}

static int send_output(struct conn *conn, uint64_t enough, struct error *err)
{
    size_t done = 1;
    for (uint64_t sent = 0; conn->output.size > 0 && done > 0 && sent < enough; sent += done) {
        struct iovec vectors[VECTORS_MAX];
        size_t count = chain_peek(&conn->output, vectors, VECTORS_MAX);
        int rc = socket_write(conn->socket, vectors, count, &done, err);
        if (rc != 0)
            return rc;
        chain_drop(&conn->output, done);
        conn->bytes_sent += done;
    }
    conn->write_blocked = conn->output.size > 0;
    return 0;
}

static struct bytes buffered_input(const struct conn *conn)
{
    return (struct bytes){conn->input.data + conn->input_used, conn->input.size - conn->input_used};
}

static void drop_input(struct conn *conn)
{
    buffer_release(&conn->input);
    conn->input_used = 0;
}

static void offer_buffered(void *arg)
{
    struct conn *conn = arg;
    if (conn->paused || conn->input.size == 0)
        return;
    conn->input_used += conn->handler->on_data(conn->arg, buffered_input(conn));
    struct bytes left = buffered_input(conn);
    /* A paused one takes the rest bit by bit, and must not copy it each time. */
    if (conn->input_used == 0 || (conn->paused && left.size > conn->input.size / 8))
        return;
    struct buffer rest = {0};
    if (left.size > 0)
        buffer_append(&rest, left.data, left.size);
    drop_input(conn);
    conn->input = rest;
}

/* Returns how many bytes came. */
static size_t read_into(struct conn *conn, uint8_t *place, size_t size)
{
    struct error err;
    size_t done = 0;
    int rc = socket_read(conn->socket, place, size, &done, &err);
    if (rc == ERR_NOT_FOUND && conn->on_input_end != NULL && !conn->input_has_ended) {
        conn->input_has_ended = true;
        update_interest(conn);
        conn->on_input_end(conn->arg);
    } else if (rc != 0) {
        report_end(conn, &err);
    }
    done = rc == 0 ? done : 0;
    conn->bytes_read += done;
    return done;
}

static bool receive_diverted(struct conn *conn)
{
    size_t done = read_into(conn, conn->diversion, conn->diversion_size);
    if (done == 0)
        return false;
    *conn->diverted += done;
    conn_divert(conn, conn->diversion + done, conn->diversion_size - done, conn->diverted);
    conn->reads_little = true;
    return true;
}

/* Returns whether any bytes came. */
static bool receive(struct conn *conn)
{
    if (conn->diversion != NULL && (!receive_diverted(conn) || conn->diversion != NULL))
        return false;
    if (read_space == NULL)
        read_space = memory_allocate(2 * READ_SIZE);
    struct buffer *input = &conn->input;
    struct bytes kept = buffered_input(conn);
    bool large = kept.size > READ_SIZE;
    if (large && input->capacity < conn->input_used + conn->expected_size)
        buffer_reserve(input, conn->expected_size - MINIMUM(kept.size, conn->expected_size) + READ_SIZE);
    uint8_t *place = large ? buffer_reserve(input, READ_SIZE) : put_bytes(read_space, kept.data, kept.size);
    size_t done = read_into(conn, place, conn->reads_little ? 2 * READ_SIZE_LEAST : READ_SIZE);
    if (done == 0)
        return false;
    conn->reads_little = false;
    if (large) {
        input->size += done;
        offer_buffered(conn);
        return true;
    }
    struct bytes data = {read_space, kept.size + done};
    drop_input(conn);
    size_t used = conn->handler->on_data(conn->arg, data);
    if (used < data.size)
        buffer_append(input, data.data + used, data.size - used);
    return true;
}

void conn_expect_input(struct conn *conn, size_t size)
{
    conn->expected_size = size;
}

void conn_divert(struct conn *conn, uint8_t *place, size_t size, size_t *count)
{
    conn->diversion = size >= READ_SIZE_LEAST ? place : NULL;
    conn->diversion_size = size;
    conn->diverted = count;
}

static void flush_now(void *arg)
{
    struct conn *conn = arg;
    struct error err;
    uint64_t before = conn->bytes_sent;
    conn->read_at_flush = conn->bytes_read;
    int rc = send_output(conn, conn->is_patient ? BULK_STEP : UINT64_MAX, &err);
    if (rc != 0 && conn->reads_to_end) {
        conn->output_has_failed = conn->write_blocked = true;
    } else if (rc != 0) {
        /* The peer may have said why before it went. */
        while (conn->socket != NULL && !conn->paused && conn->bytes_sent > 0 && receive(conn)) {
        }
        if (conn->socket != NULL)
            report_end(conn, &err);
        return;
    }
    update_interest(conn);
    if (conn->bytes_sent != before && conn->handler->on_sent != NULL)
        conn->handler->on_sent(conn->arg);
}

/* A small answer must wait neither for a crowd's deliveries nor for large ones. */
static void flush(void *arg)
{
    struct conn *conn = arg;
    bool is_large = conn->output.size >= BULK_FROM;
    if (conn->is_patient && (is_large || conn->bytes_read == conn->read_at_flush))
        loop_defer_in(conn->loop, is_large ? LINE_LONG_TASKS : LINE_SHORT_TASKS, &conn->late_flush);
    else
        flush_now(conn);
}

static void on_ready(void *arg, bool readable, bool writable)
{
    struct conn *conn = arg;
    /* What is buffered goes first, or a connection that is paused after each request would hoard its input.
     */
    if (readable && !conn->paused && !conn->input_has_ended && !list_is_linked(&conn->replay.node))
        receive(conn);
    if (writable && conn->socket != NULL)
        flush(conn);
}

static void release(void *arg)
{
    struct conn *conn = arg;
    buffer_release(&conn->input);
    free(conn);
}

struct conn *conn_new(struct loop *loop, struct socket *socket, const struct conn_handler *handler, void *arg)
{
    struct conn *conn = NEW(struct conn);
    *conn = (struct conn){
        .loop = loop,
        .socket = socket,
        .handler = handler,
        .arg = arg,
        .flush = {.run = flush, .arg = conn},
        .late_flush = {.run = flush_now, .arg = conn},
        .replay = {.run = offer_buffered, .arg = conn},
        .release = {.run = release, .arg = conn},
    };
    socket_watch(socket, on_ready, conn);
    update_interest(conn);
    return conn;
}

void conn_close(struct conn *conn)
{
    ASSERT(conn->socket != NULL);
    send_output(conn, UINT64_MAX, ERROR_IGNORED);
    chain_drop(&conn->output, conn->output.size);
    socket_close(conn->socket);
    conn->socket = NULL;
    task_cancel(&conn->flush);
    task_cancel(&conn->late_flush);
    task_cancel(&conn->replay);
    /* The caller may be inside one of this connection's callbacks. */
    loop_defer(conn->loop, &conn->release);
}

void conn_end_output(struct conn *conn, bool is_abrupt)
{
    send_output(conn, UINT64_MAX, ERROR_IGNORED);
    chain_drop(&conn->output, conn->output.size);
    socket_end_output(conn->socket, is_abrupt);
}

void conn_reset_on_close(struct conn *conn)
{
    socket_reset_on_close(conn->socket);
}

void conn_read_to_end(struct conn *conn)
{
    conn->reads_to_end = true;
}

void conn_allow_half_close(struct conn *conn, callback_fn *on_input_end)
{
    conn->on_input_end = on_input_end;
}

bool conn_read_rest(struct conn *conn)
{
    for (int i = 0; i < REST_READS_MAX; i++) {
        if (conn->socket == NULL || conn->paused || list_is_linked(&conn->replay.node))
            return false;
        if (!receive(conn))
            return conn->socket != NULL;
    }
    return false;
}

void conn_hand_over(struct conn *conn, const struct conn_handler *handler, void *arg)
{
    conn->handler = handler;
    conn->arg = arg;
    loop_defer(conn->loop, &conn->replay);
}

void conn_add_input(struct conn *conn, struct bytes data)
{
    buffer_append(&conn->input, data.data, data.size);
    conn->bytes_read += data.size;
    loop_defer(conn->loop, &conn->replay);
}

struct chain *conn_output(struct conn *conn)
{
    ASSERT(conn->socket != NULL);
    if (!conn->write_blocked)
        loop_defer(conn->loop, &conn->flush);
    return &conn->output;
}

size_t conn_unsent(const struct conn *conn)
{
    return conn->output.size;
}

void conn_count_output_in(struct conn *conn, size_t *tally)
{
    ASSERT(conn->output.size <= CHAIN_COUNTS_ABOVE);
    conn->output.tally = tally;
}

bool conn_has_large_output(const struct conn *conn)
{
    return conn->output.loans > 0;
}

void conn_pause(struct conn *conn)
{
    conn->paused = true;
    update_interest(conn);
}

void conn_resume(struct conn *conn)
{
    if (!conn->paused)
        return;
    conn->paused = false;
    update_interest(conn);
    loop_defer(conn->loop, &conn->replay);
}

void conn_make_patient(struct conn *conn)
{
    conn->is_patient = true;
    socket_make_patient(conn->socket);
}

bool conn_is_paused(const struct conn *conn)
{
    return conn->paused;
}

uint64_t conn_bytes_read(const struct conn *conn)
{
    return conn->bytes_read;
}

uint64_t conn_bytes_sent(const struct conn *conn)
{
    return conn->bytes_sent;
}

const char *conn_peer(const struct conn *conn)
{
    return socket_peer(conn->socket);
}

const struct socket *conn_socket(const struct conn *conn)
{
    return conn->socket;
}

void conn_speak_for(struct conn *conn, const struct origin *origin)
{
    socket_speak_for(conn->socket, origin);
}
