/* A buffered connection. Output is sent when the loop has handled the events at hand. */
#pragma once

#include "common/chain.h"
#include "common/socket.h"

struct conn;

/* No handler is called from inside a conn_ function, or after conn_close. */
struct conn_handler {
    /* Returns how many bytes it used; the rest come again, with what follows. To bound the buffer, it must
     * close or pause the connection rather than wait for more than it would accept. */
    size_t (*on_data)(void *arg, struct bytes data);
    /* Optional: some output went out. */
    void (*on_sent)(void *arg);
    /* The stream ended or failed. The handler must call conn_close. */
    void (*on_end)(void *arg, const char *reason);
};

/* Owns the socket. */
struct conn *conn_new(struct loop *loop, struct socket *socket, const struct conn_handler *handler,
                      void *arg);

/* Sends what the socket takes at once, and drops the rest. */
void conn_close(struct conn *conn);

/* The same for the output alone. Add none afterwards. `is_abrupt` is as in socket_end_output. */
void conn_end_output(struct conn *conn, bool is_abrupt);

/* As socket_reset_on_close. */
void conn_reset_on_close(struct conn *conn);

/* From now on a failed write does not end it. The output stays unsent, and the input is read to its end. */
void conn_read_to_end(struct conn *conn);
/* From now on `on_input_end` gets an orderly end of the input, in place of on_end, and output goes on. */
void conn_allow_half_close(struct conn *conn, callback_fn *on_input_end);
/* Hands what the socket has now to the handler; so this one does call handlers, which may close it. True if
 * it is still open, and has nothing left. */
bool conn_read_rest(struct conn *conn);

/* Gives the connection another owner, who is offered the input that is still unused. */
void conn_hand_over(struct conn *conn, const struct conn_handler *handler, void *arg);

/* For a new connection: bytes that have already been read from its socket. */
void conn_add_input(struct conn *conn, struct bytes data);

/* For adding output; the caller bounds it by conn_unsent. */
struct chain *conn_output(struct conn *conn);
size_t conn_unsent(const struct conn *conn);
/* Sets the output's tally, before it has any large blob; and tells whether it has one now. */
void conn_count_output_in(struct conn *conn, size_t *tally);
bool conn_has_large_output(const struct conn *conn);

/* The handler needs that many bytes at once, so room for them is made in one step. */
void conn_expect_input(struct conn *conn, size_t size);

/* From a handler that has used all its input: up to `size` further bytes go straight to `place`, without a
 * call, and are added to `*count`. The last of them may still come to the handler. */
void conn_divert(struct conn *conn, uint8_t *place, size_t size, size_t *count);

/* A paused connection reads nothing. Resuming offers the unused input again. */
void conn_pause(struct conn *conn);
void conn_resume(struct conn *conn);
bool conn_is_paused(const struct conn *conn);
/* As socket_make_patient. Output that is large, or answers nothing, then also waits behind other connections'
 * answers. */
void conn_make_patient(struct conn *conn);

/* Totals, by which an owner sees progress. */
uint64_t conn_bytes_read(const struct conn *conn);
uint64_t conn_bytes_sent(const struct conn *conn);

const char *conn_peer(const struct conn *conn);
const struct socket *conn_socket(const struct conn *conn);
/* As socket_speak_for. */
void conn_speak_for(struct conn *conn, const struct origin *origin);

/* Frees what this thread's connections have shared. For a thread that ends before its process. */
void conn_leave_thread(void);
