#include "client/cli/messages/lines.h"

#include "client/cli/cli.h"

#include <errno.h>
#include <poll.h>
#include <unistd.h>

#define READ_SIZE (256 * KIB)

static void make_room(struct lines *lines)
{
    if (lines->kept > 0) {
        memmove(lines->data, lines->data + lines->kept, lines->end - lines->kept);
        lines->start -= lines->kept;
        lines->scanned -= lines->kept;
        lines->end -= lines->kept;
        lines->kept = 0;
    }
    if (lines->capacity - lines->end < READ_SIZE) {
        lines->capacity = 2 * MAXIMUM(lines->capacity, READ_SIZE);
        lines->data = cli_need(realloc(lines->data, lines->capacity));
    }
}

static int fill(struct lines *lines, int wait_ms, struct error *err)
{
    if (poll(&(struct pollfd){STDIN_FILENO, POLLIN, 0}, 1, wait_ms) <= 0)
        return ERR_BUSY;
    make_room(lines);
    ssize_t size = read(STDIN_FILENO, lines->data + lines->end, READ_SIZE);
    if (size < 0 && (errno == EINTR || errno == EAGAIN))
        return ERR_BUSY;
    if (size < 0)
        return error_set(err, ERR_IO, "cannot read the input: %s", strerror(errno));
    lines->end += (size_t)size;
    lines->at_end = size == 0;
    return 0;
}

int lines_next(struct lines *lines, size_t max_size, int wait_ms, struct bytes *line, struct error *err)
{
    for (;;) {
        size_t unscanned = lines->end - lines->scanned;
        const uint8_t *newline = unscanned > 0 ? memchr(lines->data + lines->scanned, '\n', unscanned) : NULL;
        lines->scanned = newline != NULL ? (size_t)(newline - lines->data) : lines->end;
        size_t size = lines->scanned - lines->start;
        if (size > max_size)
            return error_set(err, ERR_LIMIT, "a line is over the broker's limit of %zu bytes", max_size);
        if (newline != NULL || (lines->at_end && size > 0)) {
            *line = (struct bytes){lines->data + lines->start, size};
            lines->scanned += newline != NULL;
            lines->start = lines->scanned;
            return 0;
        }
        int rc = lines->at_end ? ERR_NOT_FOUND : fill(lines, wait_ms, err);
        if (rc != 0)
            return rc;
    }
}

void lines_release(struct lines *lines)
{
    lines->kept = lines->start;
}

void lines_rewind(struct lines *lines)
{
    lines->start = lines->kept;
    lines->scanned = lines->kept;
}
