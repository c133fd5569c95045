/* Lines of standard input, as they arrive. Any byte but a newline may be in one. */
#pragma once

#include "common/bytes.h"
#include "common/error.h"

/* A zeroed one is ready, and its owner frees `data`. The buffer holds at most one line, what is kept, and one
 * read. */
struct lines {
    uint8_t *data;
    size_t capacity;
    size_t kept;    /* lines_rewind returns here */
    size_t start;   /* of the next line */
    size_t scanned; /* there is no newline from `start` to here */
    size_t end;
    bool at_end;
};

/* The next line without its newline, valid until the next call. ERR_BUSY: none came in `wait_ms`, or a signal
 * did. ERR_NOT_FOUND: the input has ended. ERR_LIMIT: the line is over `max_size`. */
int lines_next(struct lines *lines, size_t max_size, int wait_ms, struct bytes *line, struct error *err);

/* Lines are kept, so that lines_rewind can give them out again, until lines_release. */
void lines_release(struct lines *lines);
void lines_rewind(struct lines *lines);
