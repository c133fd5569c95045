#include "broker/protocols/neutral.h"

#include "common/text.h"

#include <inttypes.h>
#include <sodium.h>
#include <stdio.h>
#include <strings.h>

enum {
    BODY_TYPE_SIZE = 2,
    ITEM_OVERHEAD = 32, /* more than the tags, sizes and number of one property take */
};

struct value neutral_value(const Native__Property *property)
{
    switch (property->value_case) {
    case NATIVE__PROPERTY__VALUE_TEXT:
        return value_of_text(bytes_of_text(property->text));
    case NATIVE__PROPERTY__VALUE_INTEGER:
        return value_of_integer(property->integer);
    case NATIVE__PROPERTY__VALUE_REAL:
        return (struct value){VALUE_REAL, .real = property->real};
    case NATIVE__PROPERTY__VALUE_FLAG:
        return (struct value){VALUE_FLAG, .flag = property->flag};
    case NATIVE__PROPERTY__VALUE_DATA:
        return (struct value){VALUE_DATA, .bytes = {property->data.data, property->data.len}};
    default:
        return (struct value){0};
    }
}

const char *neutral_text(const Native__Property *property, char space[SCALAR_TEXT_SIZE])
{
    switch (property->value_case) {
    case NATIVE__PROPERTY__VALUE_TEXT:
        return property->text;
    case NATIVE__PROPERTY__VALUE_FLAG:
        return property->flag ? "true" : "false";
    case NATIVE__PROPERTY__VALUE_INTEGER:
        snprintf(space, SCALAR_TEXT_SIZE, "%" PRId64, property->integer);
        return space;
    case NATIVE__PROPERTY__VALUE_REAL:
        /* With the fewest digits that give the same number back. */
        for (int digits = 15; digits <= 17; digits++) {
            snprintf(space, SCALAR_TEXT_SIZE, "%.*g", digits, property->real);
            if (strtod(space, NULL) == property->real)
                break;
        }
        return space;
    default:
        return "";
    }
}

struct value neutral_find(const Native__Properties *properties, const char *name)
{
    for (size_t i = 0; properties != NULL && i < properties->n_items; i++)
        if (strcmp(properties->items[i]->name, name) == 0)
            return neutral_value(properties->items[i]);
    return (struct value){0};
}

static const Native__Properties *unpack(const uint8_t *data, size_t size, struct arena *arena)
{
    return arena_unpack(arena, &native__properties__descriptor, (struct bytes){data, size});
}

static struct value lookup(const struct envelope *envelope, struct bytes payload, const char *name,
                           struct arena *arena, const void **memo)
{
    if (*memo == NULL)
        *memo = unpack(payload.data, envelope->properties_size, arena);
    return neutral_find(*memo, name);
}

static void visit(const struct envelope *envelope, struct bytes payload, struct arena *arena,
                  property_fn *take, void *arg)
{
    const Native__Properties *properties = unpack(payload.data, envelope->properties_size, arena);
    for (size_t i = 0; properties != NULL && i < properties->n_items; i++)
        take(arg, bytes_of_text(properties->items[i]->name), neutral_value(properties->items[i]));
}

const Native__Properties *neutral_read(const struct envelope *envelope, struct bytes payload,
                                       struct arena *arena, struct error *err)
{
    const Native__Properties *properties = NULL;
    if (envelope->properties_size <= MINIMUM(payload.size, (size_t)PROPERTIES_SIZE_MAX))
        properties = unpack(payload.data, envelope->properties_size, arena);
    if (properties == NULL)
        error_format(err, "the properties are malformed, or over %d bytes", PROPERTIES_SIZE_MAX);
    return properties;
}

static int check(const struct envelope *envelope, struct bytes payload, const struct user *user,
                 struct error *err)
{
    (void)user;
    struct arena arena;
    arena_init(&arena);
    bool is_sound = neutral_read(envelope, payload, &arena, err) != NULL;
    arena_reset(&arena);
    return is_sound ? 0 : ERR_INVALID;
}

const struct format native_format = {.lookup = lookup, .check = check, .visit = visit};

struct original {
    const struct format *format;
    const struct envelope *envelope;
    struct bytes payload;
    size_t max_size;
};

static struct converted to_native(const void *arg)
{
    const struct original *original = arg;
    struct converted result;
    result.blob = original->format->to_native(original->envelope, original->payload, original->max_size,
                                              &result.properties_size);
    return result;
}

static struct neutral convert(struct host *host, const struct envelope *envelope, struct blob *owner,
                              struct bytes payload, size_t max_size)
{
    struct original original = {host->config.formats[envelope->format], envelope, payload, max_size};
    struct converted result;
    if (original.format->to_native == NULL) {
        result = (struct converted){blob_ref(owner), envelope->properties_size};
    } else {
        result = host_convert(host, owner, max_size, to_native, &original);
        payload = blob_bytes(result.blob);
    }
    return (struct neutral){result.blob,
                            result.properties_size,
                            {payload.data + result.properties_size, payload.size - result.properties_size}};
}

struct neutral neutral_of(struct host *host, const struct delivery *delivery)
{
    return convert(host, delivery->envelope, delivery->payload, blob_bytes(delivery->payload),
                   host->config.max_message_size);
}

struct neutral neutral_of_item(struct host *host, const struct item *item, size_t max_size)
{
    return convert(host, &item->envelope, item->owner, item->payload, max_size);
}

const Native__Properties *neutral_properties(const struct neutral *message, struct arena *arena)
{
    static const Native__Properties none = NATIVE__PROPERTIES__INIT;
    const Native__Properties *properties =
        unpack(message->body.data - message->properties_size, message->properties_size, arena);
    return properties != NULL ? properties : &none;
}

/* Encoded messages that follow each other are read as one. */
static void append(struct buffer *out, const Native__Properties *properties)
{
    codec_pack(properties, buffer_extend(out, codec_size(properties)));
}

static void set_value(Native__Property *property, struct value value, struct arena *arena)
{
    if (value.type == VALUE_FLAG) {
        property->value_case = NATIVE__PROPERTY__VALUE_FLAG;
        property->flag = value.flag;
    } else if (value.type == VALUE_INTEGER) {
        property->value_case = NATIVE__PROPERTY__VALUE_INTEGER;
        property->integer = value.integer;
    } else if (value.type == VALUE_REAL) {
        property->value_case = NATIVE__PROPERTY__VALUE_REAL;
        property->real = value.real;
    } else if (value.type == VALUE_TEXT && bytes_are_text(value.bytes)) {
        property->value_case = NATIVE__PROPERTY__VALUE_TEXT;
        property->text = arena_copy_text(arena, value.bytes);
    } else {
        property->value_case = NATIVE__PROPERTY__VALUE_DATA;
        property->data = (ProtobufCBinaryData){value.bytes.size, (uint8_t *)value.bytes.data};
    }
}

void neutral_append(struct buffer *out, struct bytes name, struct value value)
{
    Native__Property property = NATIVE__PROPERTY__INIT;
    Native__Properties one = NATIVE__PROPERTIES__INIT;
    struct arena arena;
    if (value.type == VALUE_NULL)
        return;
    arena_init(&arena);
    property.name = arena_copy_text(&arena, name);
    set_value(&property, value, &arena);
    one.n_items = 1;
    one.items = (Native__Property *[]){&property};
    append(out, &one);
    arena_reset(&arena);
}

bool neutral_add(struct buffer *out, struct bytes name, struct value value)
{
    size_t size = name.size + (value.type == VALUE_TEXT || value.type == VALUE_DATA ? value.bytes.size : 0);
    bool fits = value.type != VALUE_NULL && name.size > 0 && bytes_are_text(name) &&
                out->size + size + ITEM_OVERHEAD + BODY_TYPE_SIZE <= PROPERTIES_SIZE_MAX;
    if (fits)
        neutral_append(out, name, value);
    return fits;
}

void neutral_set_body_type(struct buffer *out, Native__BodyType type)
{
    Native__Properties rest = NATIVE__PROPERTIES__INIT;
    rest.body_type = type;
    append(out, &rest);
}

void neutral_set_compressed(struct buffer *out)
{
    Native__Properties rest = NATIVE__PROPERTIES__INIT;
    rest.compressed = true;
    append(out, &rest);
}

bool value_to_name(struct value value, char space[SCALAR_TEXT_SIZE], struct bytes *name)
{
    int64_t number = 0;
    *name = value.type == VALUE_TEXT || value.type == VALUE_DATA ? value.bytes : (struct bytes){0};
    if (value.type != VALUE_INTEGER && value.type != VALUE_REAL)
        return value.type != VALUE_FLAG;
    if (!value_to_integer(value, &number) || (value.type == VALUE_REAL && (double)number != value.real))
        return false;
    snprintf(space, SCALAR_TEXT_SIZE, "%" PRId64, number);
    *name = bytes_of_text(space);
    return true;
}

bool flag_parse(const char *text, bool *flag)
{
    *flag = strcasecmp(text, "true") == 0 || strcmp(text, "1") == 0;
    return *flag || strcasecmp(text, "false") == 0 || strcmp(text, "0") == 0;
}

struct bytes deduplication_token(struct bytes id, struct bytes source, struct bytes body,
                                 uint8_t space[DEDUPLICATION_TOKEN_SIZE])
{
    enum {
        HALF = DEDUPLICATION_TOKEN_SIZE / 2
    };
    if (id.size == 0 || source.size == 0)
        return id;
    crypto_generichash(space, HALF, id.data, id.size, NULL, 0);
    uint8_t key[crypto_generichash_KEYBYTES];
    crypto_generichash(key, sizeof key, source.data, source.size, NULL, 0);
    crypto_generichash(space + HALF, HALF, body.data, body.size, key, sizeof key);
    return (struct bytes){space, DEDUPLICATION_TOKEN_SIZE};
}

int envelope_set_group(struct envelope *envelope, struct value name, struct value sequence, struct error *err)
{
    char space[SCALAR_TEXT_SIZE];
    struct bytes text;
    int64_t number = 0;
    if (!value_to_name(name, space, &text))
        return error_set(err, ERR_INVALID, "JMSXGroupID must be a string or a whole number");
    if (!value_to_integer(sequence, &number))
        return error_set(err, ERR_INVALID, "JMSXGroupSeq must be a whole number");
    envelope->group = group_of(text);
    envelope->ends_group = number < 0;
    return 0;
}

const char *reply_prefix(enum destination_kind kind)
{
    static const char *const prefixes[KINDS] = {[KIND_QUEUE] = "queue:",
                                                [KIND_TOPIC] = "topic:",
                                                [KIND_TEMPORARY_QUEUE] = "temp-queue:",
                                                [KIND_TEMPORARY_TOPIC] = "temp-topic:"};
    return prefixes[kind];
}

bool reply_parse(struct destination *destination, const char *text)
{
    for (enum destination_kind kind = 0; kind < KINDS; kind++) {
        size_t size = strlen(reply_prefix(kind));
        if (strncmp(text, reply_prefix(kind), size) == 0) {
            *destination = (struct destination){kind, "", text + size};
            return true;
        }
    }
    return false;
}
