#include "broker/store/identity.h"

#include "proto/frame.h"
#include "proto/journal.pb-c.h"
#include "proto/pack.h"

/* This version stands for the whole folder: its layout, its records and its checkpoint. */
static const struct sealed_format folder_format = {"TQBROKER", DATA_FORMAT_NEWEST};

static int decode(struct identity *identity, struct bytes contents, struct arena *arena, struct error *err)
{
    const Record__Identity *wire = arena_unpack(arena, &record__identity__descriptor, contents);
    if (wire == NULL || wire->store_id == 0 || wire->format > DATA_FORMAT_NEWEST)
        return error_set(err, ERR_INVALID, "its identity file is malformed");
    identity->store_id = wire->store_id;
    identity->history_id = wire->history_id;
    identity->generation = wire->generation;
    identity->format = format_or_first(wire->format);
    TEXT_COPY(identity->group, wire->group);
    int rc = group_record_unpack(&identity->record,
                                 (struct bytes){wire->group_record.data, wire->group_record.len}, err);
    for (size_t i = 0; rc == 0 && i < wire->n_nameservers; i++) {
        struct address_book_entry entry = {.store_id = wire->nameservers[i]->store_id};
        rc = address_parse(&entry.address, wire->nameservers[i]->address, PORT_NAMESERVER, err);
        if (rc == 0)
            address_book_note(&identity->nameservers, &entry, &identity->record);
    }
    return rc;
}

int identity_open(struct identity *identity, const char *folder, struct file **lock, struct error *err)
{
    struct buffer contents = {0};
    struct arena arena = {0};
    *identity = (struct identity){.format = DATA_FORMAT_1};
    int rc = folder_claim(folder, &folder_format, lock, &contents, err);
    if (rc == 0 && decode(identity, buffer_bytes(&contents), &arena, err) != 0)
        rc = error_wrap(err, ERR_INVALID, "data folder %s", folder);
    arena_reset(&arena);
    buffer_release(&contents);
    return rc;
}

int identity_read(struct identity *identity, const char *folder, struct error *err)
{
    struct buffer contents = {0};
    struct arena arena = {0};
    *identity = (struct identity){.format = DATA_FORMAT_1};
    int rc = sealed_file_read(folder, FOLDER_IDENTITY, &folder_format, &contents, err);
    if (rc == 0)
        rc = decode(identity, buffer_bytes(&contents), &arena, err);
    arena_reset(&arena);
    buffer_release(&contents);
    return rc;
}

int identity_write(const struct identity *identity, const char *folder, struct error *err)
{
    const struct address_book *book = &identity->nameservers;
    Record__Identity__NameServer items[ADDRESS_BOOK_MAX];
    Record__Identity__NameServer *list[ADDRESS_BOOK_MAX];
    char addresses[ADDRESS_BOOK_MAX][ADDRESS_TEXT_MAX];
    for (size_t i = 0; i < book->count; i++) {
        Record__Identity__NameServer *item = list[i] = &items[i];
        record__identity__name_server__init(item);
        item->store_id = book->entries[i].store_id;
        item->address = (char *)address_format(addresses[i], &book->entries[i].address);
    }
    struct blob *packed_record = group_record_pack(&identity->record);
    Record__Identity wire = RECORD__IDENTITY__INIT;
    wire.n_nameservers = book->count;
    wire.nameservers = list;
    wire.store_id = identity->store_id;
    wire.history_id = identity->history_id;
    wire.group = (char *)identity->group;
    wire.generation = identity->generation;
    wire.format = identity->format;
    wire.group_record = (ProtobufCBinaryData){packed_record->size, packed_record->data};
    struct blob *contents = pack_to_blob(&wire);
    struct sealed_format format = folder_format;
    format.version = identity->format;
    int rc = sealed_file_write(folder, FOLDER_IDENTITY, &format, blob_bytes(contents), err);
    blob_unref(contents);
    blob_unref(packed_record);
    return rc;
}
