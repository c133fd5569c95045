#include "broker/protocols/stomp/frames.h"

const char *stomp_header(const struct stomp_frame *frame, const char *name)
{
    for (size_t i = 0; i < frame->header_count; i++)
        if (text_equal(frame->headers[i].name, name))
            return frame->headers[i].value;
    return NULL;
}

bool stomp_parse_number(const char *text, uint64_t *number)
{
    *number = 0;
    for (const char *digit = text; *digit != '\0'; digit++) {
        if (*digit < '0' || *digit > '9' || *number > (INT64_MAX - (uint64_t)(*digit - '0')) / 10)
            return false;
        *number = *number * 10 + (uint64_t)(*digit - '0');
    }
    return *text != '\0';
}

static int find_head(struct stomp_progress *progress, struct bytes data, struct error *err)
{
    size_t end = MINIMUM(data.size, (size_t)STOMP_HEAD_SIZE_MAX);
    for (size_t at = progress->searched; at < end; at++) {
        const uint8_t *byte = data.data + at;
        if (*byte == '\0')
            return error_set(err, ERR_INVALID, "a frame ends before the empty line that follows its headers");
        if (*byte == '\n' &&
            ((at >= 1 && byte[-1] == '\n') || (at >= 2 && byte[-1] == '\r' && byte[-2] == '\n'))) {
            progress->head_size = progress->searched = at + 1;
            return 0;
        }
    }
    progress->searched = end;
    return end < STOMP_HEAD_SIZE_MAX
               ? ERR_BUSY
               : error_set(err, ERR_LIMIT, "a frame's headers can have %d bytes", STOMP_HEAD_SIZE_MAX);
}

static char *take_line(char **rest)
{
    char *line = *rest;
    char *end = strchr(line, '\n');
    *rest = end + 1;
    end[end > line && end[-1] == '\r' ? -1 : 0] = '\0';
    return line;
}

char *stomp_trim(char *text)
{
    while (*text == ' ')
        text++;
    for (size_t size = strlen(text); size > 0 && text[size - 1] == ' '; size--)
        text[size - 1] = '\0';
    return text;
}

static bool unescape(char *text)
{
    static const char codes[] = "nrc\\";
    static const char meanings[] = "\n\r:\\";
    char *out = text;
    for (; *text != '\0'; text++) {
        const char *code = *text == '\\' && text[1] != '\0' ? strchr(codes, text[1]) : NULL;
        if (*text == '\\' && code == NULL)
            return false;
        *out++ = *(code != NULL ? &meanings[code - codes] : text);
        text += code != NULL;
    }
    *out = '\0';
    return true;
}

static int read_head(struct stomp_frame *frame, struct bytes head, enum stomp_version version,
                     struct error *err)
{
    char *rest = frame->space;
    bool has_escapes = version > STOMP_1_0 && memchr(head.data, '\\', head.size) != NULL;
    *put_bytes((uint8_t *)frame->space, head.data, head.size) = '\0';
    frame->command = stomp_trim(take_line(&rest));
    frame->header_count = 0;
    for (char *value; *(value = take_line(&rest)) != '\0';) {
        char *name = value;
        value = strchr(name, ':');
        if (value == NULL || value == name)
            return error_set(err, ERR_INVALID, "a header line lacks its name or its colon");
        *value++ = '\0';
        if (frame->header_count == STOMP_HEADERS_MAX)
            return error_set(err, ERR_LIMIT, "a frame can have %d headers", STOMP_HEADERS_MAX);
        if (has_escapes && (!unescape(name) || !unescape(value)))
            return error_set(err, ERR_INVALID, "a header has an undefined escape sequence");
        frame->headers[frame->header_count++] =
            (struct stomp_header){stomp_trim(name), version == STOMP_1_0 ? stomp_trim(value) : value};
    }
    return 0;
}

static int find_body(struct stomp_frame *frame, struct stomp_progress *progress, struct bytes data,
                     size_t limit, struct error *err)
{
    const char *length = stomp_header(frame, "content-length");
    uint64_t size = 0;
    if (length != NULL && !stomp_parse_number(length, &size))
        return error_set(err, ERR_INVALID, "content-length is not a number of bytes");
    if (length == NULL) {
        const uint8_t *end = memchr(data.data + progress->searched, '\0', data.size - progress->searched);
        progress->searched = end != NULL ? (size_t)(end - data.data) : data.size;
        size = progress->searched - progress->head_size;
    }
    if (size > limit)
        return error_set(err, ERR_LIMIT, "a frame's body can have %zu bytes", limit);
    frame->size = progress->needed = progress->head_size + size + 1;
    if (data.size < frame->size)
        return ERR_BUSY;
    frame->body = (struct bytes){data.data + progress->head_size, size};
    return data.data[frame->size - 1] == '\0'
               ? 0
               : error_set(err, ERR_INVALID, "no NUL follows the content-length bytes of a body");
}

int stomp_frame_read(struct stomp_frame *frame, struct stomp_progress *progress, struct bytes data,
                     enum stomp_version version, size_t max_body_size, struct error *err)
{
    frame->header_count = 0;
    if (data.size < progress->needed)
        return ERR_BUSY;
    int rc = progress->head_size == 0 ? find_head(progress, data, err) : 0;
    if (rc == 0)
        rc = read_head(frame, (struct bytes){data.data, progress->head_size}, version, err);
    if (rc == 0)
        rc = find_body(frame, progress, data, max_body_size, err);
    if (rc != ERR_BUSY)
        *progress = (struct stomp_progress){0};
    return rc;
}

void stomp_begin_head(struct buffer *out, const char *command)
{
    out->size = 0;
    buffer_append(out, command, strlen(command));
    buffer_append(out, "\n", 1);
}

/* `level` is how many of the special characters need their escape. */
static uint8_t *put_escaped(uint8_t *out, const char *text, unsigned level)
{
    static const struct {
        uint8_t level;
        char code;
    } specials[UINT8_MAX + 1] = {['\n'] = {1, 'n'}, [':'] = {2, 'c'}, ['\\'] = {3, '\\'}, ['\r'] = {4, 'r'}};
    for (uint8_t byte; (byte = (uint8_t)*text) != 0; text++)
        out = specials[byte].level - 1U < level ? put_u8(put_u8(out, '\\'), (uint8_t)specials[byte].code)
                                                : put_u8(out, byte);
    return out;
}

void stomp_add_header(struct buffer *out, enum stomp_version version, const char *name, const char *value)
{
    static const unsigned levels[] = {[STOMP_1_0] = 1, [STOMP_1_1] = 3, [STOMP_1_2] = 4};
    uint8_t *at = buffer_reserve(out, 2 * (strlen(name) + strlen(value) + 1));
    at = put_u8(put_escaped(at, name, MAXIMUM(levels[version], 2)), ':');
    out->size = (size_t)(put_u8(put_escaped(at, value, levels[version]), '\n') - out->data);
}

void stomp_add_number(struct buffer *out, const char *name, uint64_t number)
{
    char space[DECIMAL_SIZE];
    struct bytes digits = decimal_of(number, space);
    uint8_t *at = put_bytes(buffer_extend(out, strlen(name) + digits.size + 2), name, strlen(name));
    put_u8(put_bytes(put_u8(at, ':'), digits.data, digits.size), '\n');
}

void stomp_end_head(struct buffer *out)
{
    buffer_append(out, "\n", 1);
}

struct bytes stomp_header_bytes(const struct stomp_frame *frame, const char *name)
{
    const char *text = stomp_header(frame, name);
    return bytes_of_text(text != NULL ? text : "");
}
