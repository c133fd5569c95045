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
    struct bytes record = {wire->group_record.data, wire->group_record.len};
    return group_record_decode(
        &identity->record,
        record.size == 0 ? NULL : arena_unpack(arena, &cluster__record__descriptor, record), err);
}

int identity_claim(struct identity *identity, const char *folder, struct file **lock, struct error *err)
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
    struct group_record_wire record_wire;
    const Cluster__Record *record = group_record_encode(&identity->record, &record_wire);
    struct blob *packed_record = record != NULL ? pack_to_blob(record) : blob_new(0);
    Record__Identity wire = RECORD__IDENTITY__INIT;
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

bool identity_is_gone(const char *folder)
{
    char path[DISK_PATH_MAX];
    struct error ignored;
    struct file *file = NULL;
    int rc = file_open(&file, disk_path(path, folder, FOLDER_IDENTITY), FILE_READ, &ignored);
    file_close(file);
    return rc == ERR_NOT_FOUND;
}
