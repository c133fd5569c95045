/* Each frame goes to its parser alone, and what is accepted goes on to the code that reads or converts it. */
#include "broker/core/core.h"
#include "broker/core/routing/cron.h"
#include "broker/protocols/amqp/amqp.h"
#include "broker/protocols/amqp/fields.h"
#include "broker/protocols/amqp/methods.h"
#include "broker/protocols/neutral.h"
#include "broker/protocols/openwire/openwire.h"
#include "broker/protocols/openwire/stored.h"
#include "broker/protocols/stomp/frames.h"
#include "broker/session/salvage_format.h"
#include "common/memory.h"
#include "common/os/proxy_header.h"
#include "proto/frame.h"
#include "proto/rocketmq.h"
#include "tests/fuzz/targets.h"

static struct error err;
static struct core *core; /* which takes a script's records */

static struct bytes after(struct bytes data, size_t size)
{
    size = MINIMUM(size, data.size);
    return (struct bytes){data.data + size, data.size - size};
}

static void take_property(void *arg, struct bytes name, struct value value)
{
    (void)arg;
    ASSERT(value.type < VALUE_TYPES && (name.data != NULL || name.size == 0));
}

static void read_message(const struct format *format, struct envelope envelope, struct bytes payload)
{
    static const char *const names[] = {"JMSMessageID", "JMSCorrelationID", "JMSType", "JMSReplyTo", "n"};
    struct arena arena = {0};
    const void *memo = NULL;
    uint32_t properties_size;
    envelope.size = (uint32_t)payload.size;
    for (size_t i = 0; i < COUNT_OF(names); i++)
        format->lookup(&envelope, payload, names[i], &arena, &memo);
    format->visit(&envelope, payload, &arena, take_property, NULL);
    arena_reset(&arena);
    if (format->to_native != NULL)
        blob_unref(format->to_native(&envelope, payload, MIB, &properties_size));
}

static void read_frame(const struct protocol *protocol, struct bytes data)
{
    struct arena arena = {0};
    struct frame frame;
    uint16_t version;
    if (data.size >= PREAMBLE_SIZE)
        preamble_read(data.data, protocol, &version, &err);
    if (frame_read(&frame, protocol, data, MIB, &arena, &err) == 0)
        ASSERT(frame.size <= data.size);
    arena_reset(&arena);
}

static void read_native(struct bytes data)
{
    read_frame(&native_protocol, data);
    data = after(data, FRAME_PREFIX_SIZE);
    read_message(&native_format, (struct envelope){.properties_size = (uint32_t)data.size}, data);
}

static void read_nameserver(struct bytes data)
{
    read_frame(&cluster_protocol, data);
    openwire_may_be_greeting(data);
}

static void read_replication(struct bytes data)
{
    struct cursor cursor = cursor_over(data.data, data.size);
    struct salvaged_send salvaged;
    struct address client;
    size_t size;
    read_frame(&replication_protocol, data);
    read_frame(&gateway_protocol, data);
    salvage_decode(&salvaged, &cursor, &err);
    if (data.size > 0 && proxy_header_read(data, &size, &client, &err) == 0)
        ASSERT(size <= data.size);
}

static void read_openwire(struct bytes data)
{
    for (unsigned version = OPENWIRE_OLDEST_VERSION; version <= OPENWIRE_NEWEST_VERSION; version++) {
        struct wire_command command;
        struct buffer payload = {0};
        if (codec_decode(&command, after(data, 4), version, &err) != 0 || !type_is_message(command.type) ||
            stored_check_message(&command, &err) != 0)
            continue;
        stored_write(&payload, &command);
        read_message(&openwire_format, (struct envelope){.format = FORMAT_OPENWIRE}, buffer_bytes(&payload));
        buffer_release(&payload);
    }
}

static void read_amqp(struct bytes data)
{
    struct bytes payload = after(data, AMQP_FRAME_PREFIX);
    struct method method;
    struct method_texts texts;
    struct basic_properties properties;
    payload.size -= payload.size > 0;
    method_read(&method, &texts, payload, &err);
    payload = after(payload, AMQP_CONTENT_PREFIX);
    if (basic_properties_read(&properties, payload) && table_check(properties.at[BASIC_HEADERS], &err) == 0)
        read_message(&amqp_format,
                     (struct envelope){.format = FORMAT_AMQP, .properties_size = (uint32_t)payload.size},
                     payload);
}

/* A frame that comes in two parts must read as it does whole. */
static void read_stomp(struct bytes data)
{
    static struct stomp_frame frame;
    for (enum stomp_version version = STOMP_1_0; version <= STOMP_1_2; version++) {
        struct stomp_progress progress = {0};
        int whole = stomp_frame_read(&frame, &(struct stomp_progress){0}, data, version, MIB, &err);
        size_t size = frame.size;
        int rc =
            stomp_frame_read(&frame, &progress, (struct bytes){data.data, data.size / 2}, version, MIB, &err);
        if (rc == ERR_BUSY)
            rc = stomp_frame_read(&frame, &progress, data, version, MIB, &err);
        ASSERT(whole != 0 || (rc == 0 && frame.size == size && size <= data.size));
    }
}

static void read_rocketmq(struct bytes data)
{
    struct rocketmq_frame frame;
    char text[ROCKETMQ_TOPIC_MAX + 1];
    int64_t number;
    if (rocketmq_read(&frame, data, ROCKETMQ_FRAME_MAX, &err) == 0) {
        ASSERT(frame.size <= data.size);
        rocketmq_text(&frame, "topic", text, sizeof text);
        for (size_t i = 0; i < frame.field_count; i++)
            rocketmq_parse_number(frame.fields[i].value, &number);
    }
    rocketmq_release(&frame);
}

/* A name's last letter picks its value, and any other name is its own text. */
static struct value look_up(void *arg, const char *name)
{
    static const struct value values[] = {
        {VALUE_NULL},
        {VALUE_FLAG, .flag = true},
        {VALUE_INTEGER, .integer = INT64_MIN},
        {VALUE_INTEGER, .integer = -1},
        {VALUE_REAL, .real = 1e308},
        {VALUE_TEXT, .bytes = {(const uint8_t *)"\xf0\x9f", 2}},
        {VALUE_TEXT, .bytes = {(const uint8_t *)"-12e3", 5}},
    };
    size_t choice = (uint8_t)name[strlen(name) - 1] % (COUNT_OF(values) + 2);
    (void)arg;
    return choice < COUNT_OF(values) ? values[choice]
                                     : (struct value){VALUE_TEXT, .bytes = bytes_of_text(name)};
}

static void read_selector(struct bytes data)
{
    char *text = memory_zeroed(data.size + 1);
    struct selector *selector;
    uint64_t next_ms;
    put_bytes((uint8_t *)text, data.data, data.size);
    if (selector_compile(&selector, text, &err) == 0) {
        selector_matches(selector, look_up, NULL, &(uint64_t){0});
        selector_free(selector);
    }
    cron_next(text, 0, &next_ms, &err);
    free(text);
}

static void read_records(struct bytes data)
{
    if (core == NULL)
        core = core_new(MIB);
    if (data.size == 0) {
        core_begin_epoch(core, 1, 1);
    } else if (core_replay(core, data, &err) != 0) {
        core_free(core);
        core = NULL;
    }
}

void parsers_run(const struct script *script)
{
    static void (*const readers[SOURCES])(struct bytes data) = {
        [NATIVE] = read_native,
        [OPENWIRE] = read_openwire,
        [AMQP] = read_amqp,
        [STOMP] = read_stomp,
        [ROCKETMQ] = read_rocketmq,
        [NAMESERVER] = read_nameserver,
        [REPLICATION] = read_replication,
        [SELECTOR] = read_selector,
        [RECORDS] = read_records,
    };
    for (const struct step *step = script->steps; step < script->steps + script->count; step++) {
        if (step->action != ACTION_SEND)
            continue;
        /* In memory of its own, so that a read past its end is seen. */
        uint8_t *data = memory_copy(step->data.data, step->data.size);
        readers[step_port(step)]((struct bytes){data, step->data.size});
        free(data);
    }
    core_free(core);
    core = NULL;
}
