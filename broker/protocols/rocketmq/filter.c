/* RocketMQ's subscriptions, by tag or in SQL92, as the core's selectors. */
#include "broker/protocols/rocketmq/connection.h"
#include "common/text.h"

#define FILTER_ALL "TRUE"

static void add(struct buffer *out, const char *text)
{
    buffer_append(out, text, strlen(text));
}

static void add_tag(struct buffer *out, const char *tag, size_t size)
{
    for (; size > 0 && (unsigned char)*tag <= ' '; size--)
        tag++;
    while (size > 0 && (unsigned char)tag[size - 1] <= ' ')
        size--;
    if (size == 0)
        return;
    add(out, out->size == 0 ? "TAGS IN ('" : ",'");
    for (size_t i = 0; i < size; i++)
        buffer_append(out, tag[i] == '\'' ? "''" : tag + i, tag[i] == '\'' ? 2 : 1);
    add(out, "'");
}

static void translate_tags(struct buffer *out, struct bytes expression)
{
    bool is_all = bytes_compare(expression, bytes_of_text("*")) == 0;
    while (!is_all && expression.size > 0) {
        const uint8_t *end = memmem(expression.data, expression.size, "||", 2);
        size_t size = end != NULL ? (size_t)(end - expression.data) : expression.size;
        add_tag(out, (const char *)expression.data, size);
        size += end != NULL ? 2 : 0;
        expression = (struct bytes){expression.data + size, expression.size - size};
    }
    add(out, out->size == 0 ? FILTER_ALL : ")");
}

int filter_translate(char **text, struct bytes type, struct bytes expression, struct error *err)
{
    struct buffer out = {0};
    bool is_sql = bytes_compare(type, bytes_of_text("SQL92")) == 0;
    if (!is_sql && type.size > 0 && bytes_compare(type, bytes_of_text("TAG")) != 0)
        return error_set(err, ERR_SYNTAX, "a subscription's type must be TAG or SQL92");
    if (expression.size > SELECTOR_SIZE_MAX || !bytes_are_text(expression))
        return error_set(err, ERR_SYNTAX, "a subscription must be text of up to %d bytes", SELECTOR_SIZE_MAX);
    if (is_sql) {
        add(&out, SELECTOR_CONVERTS_TEXT);
        buffer_append(&out, expression.data, expression.size);
    } else {
        translate_tags(&out, expression);
    }
    buffer_append(&out, "", 1);
    *text = memory_copy_text((const char *)out.data);
    buffer_release(&out);
    return 0;
}

int filter_compile(struct selector **selector, const char *text, struct error *err)
{
    return selector_compile(selector, strcmp(text, FILTER_ALL) == 0 ? "" : text, err);
}
