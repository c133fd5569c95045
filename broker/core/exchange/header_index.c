/* A binding that needs all of its headers is filed under one of them, and one that needs any under each. */

#include "broker/core/exchange/internal.h"

enum {
    FEW_NAMES = 8 /* that are looked up in the message; of more, the message's own are looked up here */
};

struct header_name {
    UT_hash_handle by_text;
    struct header_bucket *buckets;
    char text[];
};

/* The bindings that want a header to have one value, or others with the same digest. */
struct header_bucket {
    UT_hash_handle by_digest;
    uint64_t digest;
    struct header_name *name; /* NULL for the bindings without conditions */
    struct list places;
    size_t count;
};

struct header_place {
    struct list node;
    struct header_bucket *bucket;
    struct binding *binding;
};

struct value condition_value(const Record__Condition *condition)
{
    struct value value = {.type = (enum value_type)MINIMUM(condition->type, (uint32_t)VALUE_TYPES)};
    if (value.type == VALUE_FLAG)
        value.flag = condition->integer != 0;
    else if (value.type == VALUE_INTEGER)
        value.integer = condition->integer;
    else if (value.type == VALUE_REAL)
        value.real = condition->real;
    else
        value.bytes = (struct bytes){condition->data.data, condition->data.len};
    return value;
}

static bool is_met(struct value wanted, struct value value)
{
    switch (wanted.type == VALUE_NULL || value.type == wanted.type ? wanted.type : VALUE_TYPES) {
    case VALUE_NULL:
        return value.type != VALUE_NULL;
    case VALUE_FLAG:
        return value.flag == wanted.flag;
    case VALUE_INTEGER:
        return value.integer == wanted.integer;
    case VALUE_REAL:
        return value.real == wanted.real;
    case VALUE_TEXT:
    case VALUE_DATA:
        return bytes_compare(value.bytes, wanted.bytes) == 0;
    default:
        return false;
    }
}

/* 0 stands for any value. */
static uint64_t digest_of(struct value value)
{
    double real = value.type == VALUE_REAL && value.real != 0 ? value.real : 0; /* also for -0 */
    uint64_t type = (uint64_t)value.type << 32;
    switch (value.type) {
    case VALUE_FLAG:
        return type | value.flag;
    case VALUE_INTEGER:
        return type | table_hash_bytes(&value.integer, sizeof value.integer);
    case VALUE_REAL:
        return type | table_hash_bytes(&real, sizeof real);
    case VALUE_TEXT:
    case VALUE_DATA:
        return value.bytes.size > 0 ? type | table_hash_bytes(value.bytes.data, value.bytes.size) : type;
    default:
        return type;
    }
}

static struct header_name *find_name(const struct header_index *index, struct bytes text)
{
    return TABLE_FIND(by_text, index->names, text.data, text.size);
}

static struct header_bucket *find_bucket(const struct header_name *name, uint64_t digest)
{
    return name != NULL ? TABLE_FIND_ID(by_digest, name->buckets, digest) : NULL;
}

static struct header_bucket *bucket_new(struct header_name *name, uint64_t digest)
{
    struct header_bucket *bucket = NEW(struct header_bucket);
    bucket->digest = digest;
    bucket->name = name;
    list_init(&bucket->places);
    return bucket;
}

static struct header_bucket *need_bucket(struct header_index *index, const Record__Condition *condition)
{
    struct bytes text = bytes_of_text(condition->name);
    struct header_name *name = find_name(index, text);
    uint64_t digest = digest_of(condition_value(condition));
    struct header_bucket *bucket = find_bucket(name, digest);
    if (name == NULL) {
        name = memory_zeroed(sizeof *name + text.size + 1);
        put_bytes((uint8_t *)name->text, text.data, text.size);
        TABLE_ADD(by_text, index->names, name->text, text.size, name);
    }
    if (bucket == NULL) {
        bucket = bucket_new(name, digest);
        TABLE_ADD_ID(by_digest, name->buckets, bucket->digest, bucket);
    }
    return bucket;
}

static void file(struct binding *binding, struct header_bucket *bucket)
{
    struct header_place *place = &binding->places.at[binding->places.count++];
    *place = (struct header_place){.bucket = bucket, .binding = binding};
    list_append(&bucket->places, &place->node);
    bucket->count++;
}

/* The one that the fewest others are filed under, which is likely to tell it from them; or NULL. */
static const Record__Condition *rarest_condition(const struct header_index *index,
                                                 const Record__Binding *binding)
{
    const Record__Condition *rarest = NULL;
    size_t fewest = SIZE_MAX;
    for (size_t i = 0; i < binding->n_conditions; i++) {
        const Record__Condition *condition = binding->conditions[i];
        const struct header_bucket *bucket = find_bucket(find_name(index, bytes_of_text(condition->name)),
                                                         digest_of(condition_value(condition)));
        size_t count = bucket != NULL ? bucket->count : 0;
        if (!condition->ignored && count < fewest) {
            rarest = condition;
            fewest = count;
        }
    }
    return rarest;
}

void header_index_add(struct header_index *index, struct binding *binding)
{
    const Record__Binding *record = binding->conditions;
    binding->places.at =
        memory_allocate((record->needs_any ? record->n_conditions : 1) * sizeof *binding->places.at);
    for (size_t i = 0; record->needs_any && i < record->n_conditions; i++)
        if (!record->conditions[i]->ignored)
            file(binding, need_bucket(index, record->conditions[i]));
    if (record->needs_any)
        return;
    const Record__Condition *rarest = rarest_condition(index, record);
    if (rarest == NULL && index->unconditional == NULL)
        index->unconditional = bucket_new(NULL, 0);
    file(binding, rarest != NULL ? need_bucket(index, rarest) : index->unconditional);
}

static void bucket_free(struct header_index *index, struct header_bucket *bucket)
{
    struct header_name *name = bucket->name;
    if (name == NULL)
        index->unconditional = NULL;
    else
        HASH_DELETE(by_digest, name->buckets, bucket);
    free(bucket);
    if (name == NULL || name->buckets != NULL)
        return;
    ASSERT(index->names != NULL);
    HASH_DELETE(by_text, index->names, name);
    free(name);
}

void header_index_remove(struct header_index *index, struct binding *binding)
{
    for (size_t i = 0; i < binding->places.count; i++) {
        struct header_place *place = &binding->places.at[i];
        list_remove(&place->node);
        if (--place->bucket->count == 0)
            bucket_free(index, place->bucket);
    }
    free(binding->places.at);
    binding->places = (struct header_places){0};
}

struct search {
    const struct header_index *index;
    struct message_properties *properties;
    uint64_t work_end;
    binding_fn *visit;
    void *arg;
};

static bool meets_conditions(const Record__Binding *binding, struct message_properties *properties)
{
    for (size_t i = 0; i < binding->n_conditions; i++) {
        const Record__Condition *condition = binding->conditions[i];
        if (!condition->ignored &&
            is_met(condition_value(condition), properties_look_up(properties, condition->name)) ==
                (binding->needs_any != 0))
            return binding->needs_any;
    }
    return !binding->needs_any;
}

static void try_bucket(const struct search *search, struct header_bucket *bucket)
{
    if (bucket == NULL)
        return;
    LIST_FOR_ITEMS (const struct header_place, place, &bucket->places, node) {
        if (*search->properties->matcher->work >= search->work_end)
            return;
        if (meets_conditions(place->binding->conditions, search->properties))
            search->visit(search->arg, place->binding);
    }
}

static void try_name(const struct search *search, const struct header_name *name)
{
    struct value value = properties_look_up(search->properties, name->text);
    if (value.type == VALUE_NULL)
        return;
    try_bucket(search, find_bucket(name, 0));
    try_bucket(search, find_bucket(name, digest_of(value)));
}

static void try_if_filed(void *arg, struct bytes text)
{
    const struct search *search = arg;
    const struct header_name *name = text.data != NULL ? find_name(search->index, text) : NULL;
    if (name != NULL)
        try_name(search, name);
}

void header_index_match(const struct header_index *index, struct message_properties *properties,
                        uint64_t work_end, binding_fn *visit, void *arg)
{
    struct search search = {index, properties, work_end, visit, arg};
    try_bucket(&search, index->unconditional);
    if (HASH_CNT(by_text, index->names) > FEW_NAMES) {
        properties_list_names(properties, try_if_filed, &search);
        return;
    }
    for (const struct header_name *name = index->names; name != NULL; name = name->by_text.next)
        try_name(&search, name);
}
