/* STOMP 1.0 to 1.2's frames. No I/O. */
#pragma once

#include "broker/session/host.h"

enum {
    STOMP_HEAD_SIZE_MAX = 64 * 1024, /* the command and all headers */
    STOMP_HEADERS_MAX = 1000,
};

enum stomp_version {
    STOMP_1_0,
    STOMP_1_1,
    STOMP_1_2,
};

struct stomp_header {
    const char *name;
    const char *value;
};

/* The texts are in `space`; the body is in the input. */
struct stomp_frame {
    const char *command;
    struct stomp_header headers[STOMP_HEADERS_MAX];
    size_t header_count;
    struct bytes body;
    size_t size; /* of the whole frame */
    char space[STOMP_HEAD_SIZE_MAX + 1];
};

/* What is known of an incomplete frame, so that its bytes are searched once. It begins zeroed. */
struct stomp_progress {
    size_t head_size;
    size_t searched;
    size_t needed; /* at least */
};

/* Reads the frame that `data` begins with; the line ends between frames are the caller's to skip.
 * ERR_BUSY: it is incomplete. ERR_LIMIT or ERR_INVALID: the stream cannot go on. */
int stomp_frame_read(struct stomp_frame *frame, struct stomp_progress *progress, struct bytes data,
                     enum stomp_version version, size_t max_body_size, struct error *err);

/* The first header of that name, or NULL. */
const char *stomp_header(const struct stomp_frame *frame, const char *name);
/* The same, but empty if there is none. */
struct bytes stomp_header_bytes(const struct stomp_frame *frame, const char *name);
/* False unless it is all digits, and fits. */
bool stomp_parse_number(const char *text, uint64_t *number);
/* Cuts the spaces off both ends, in place. */
char *stomp_trim(char *text);

/* A head is the command, its headers, and then stomp_end_head. */
void stomp_begin_head(struct buffer *out, const char *command);
/* Version 1.0 has no escapes, but gets those without which a header could end early. */
void stomp_add_header(struct buffer *out, enum stomp_version version, const char *name, const char *value);
void stomp_add_number(struct buffer *out, const char *name, uint64_t number);
void stomp_end_head(struct buffer *out);
