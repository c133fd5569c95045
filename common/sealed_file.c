#include "common/sealed_file.h"

#include "common/crc.h"
#include "common/disk.h"

/* A copy is: magic | version u32 | size u32 | contents | CRC32C u32, padded to whole blocks. */
enum {
    COPY_OVERHEAD = 8 + 4 + 4 + 4,
    FILE_SIZE_MAX = 2 * (SEALED_CONTENTS_MAX + DISK_BLOCK_SIZE),
};

static int write_whole(const char *path, struct bytes contents, struct error *err)
{
    struct file *file;
    int rc = file_open(&file, path, FILE_WRITE, err);
    if (rc != 0)
        return rc;
    rc = file_resize(file, contents.size, err);
    if (rc == 0)
        rc = file_write(file, 0, contents.data, contents.size, err);
    if (rc == 0)
        rc = file_sync(file, err);
    file_close(file);
    return rc;
}

int sealed_file_write(const char *folder, const char *name, const struct sealed_format *format,
                      struct bytes contents, struct error *err)
{
    ASSERT(contents.size <= SEALED_CONTENTS_MAX);
    size_t copy_size = disk_whole_blocks(COPY_OVERHEAD + contents.size);
    struct buffer image = {0};
    uint8_t *copy = memset(buffer_extend(&image, 2 * copy_size), 0, copy_size);
    uint8_t *out = put_bytes(copy, format->magic, sizeof format->magic);
    out = put_u32(put_u32(out, format->version), (uint32_t)contents.size);
    out = put_bytes(out, contents.data, contents.size);
    put_u32(out, crc_update(0, copy, (size_t)(out - copy)));
    memcpy(copy + copy_size, copy, copy_size);

    char draft[DISK_PATH_MAX];
    char path[DISK_PATH_MAX];
    int rc = write_whole(disk_path(draft, folder, "%s.new", name), buffer_bytes(&image), err);
    buffer_release(&image);
    if (rc == 0)
        rc = disk_rename(draft, disk_path(path, folder, "%s", name), err);
    return rc != 0 ? rc : disk_sync_folder(folder, err);
}

static int read_copy(struct bytes copy, const struct sealed_format *format, struct buffer *out,
                     struct error *err)
{
    struct cursor cursor = cursor_over(copy.data, copy.size);
    const uint8_t *magic = cursor_take(&cursor, sizeof format->magic);
    uint32_t version = cursor_u32(&cursor);
    size_t size = cursor_u32(&cursor);
    const uint8_t *contents = cursor_take(&cursor, size);
    size_t covered = copy.size - cursor.left;
    uint32_t crc = cursor_u32(&cursor);
    if (cursor.overrun || crc != crc_update(0, copy.data, covered))
        return error_set(err, ERR_DAMAGED, "it is damaged, or TandemQ did not write it");
    if (memcmp(magic, format->magic, sizeof format->magic) != 0)
        return error_set(err, ERR_INVALID, "it belongs to another kind of TandemQ process");
    if (version > format->version)
        return error_set(err, ERR_INVALID,
                         "it has format %u and this release reads up to %u; run a newer release", version,
                         format->version);
    buffer_append(out, contents, size);
    return 0;
}

static int read_whole(const char *path, struct buffer *image, struct error *err)
{
    struct file *file;
    uint64_t size = 0;
    int rc = file_open(&file, path, FILE_READ, err);
    if (rc != 0)
        return rc;
    rc = file_size(file, &size, err);
    size = MINIMUM(size, FILE_SIZE_MAX);
    if (rc == 0)
        rc = file_read(file, 0, buffer_extend(image, size), size, err);
    file_close(file);
    return rc;
}

int sealed_file_read(const char *folder, const char *name, const struct sealed_format *format,
                     struct buffer *out, struct error *err)
{
    char path[DISK_PATH_MAX];
    struct buffer image = {0};
    int rc = read_whole(disk_path(path, folder, "%s", name), &image, err);
    if (rc == 0) {
        size_t half = image.size / 2;
        rc = read_copy(buffer_bytes(&image), format, out, err);
        if (rc == ERR_DAMAGED)
            rc = read_copy((struct bytes){image.data + half, half}, format, out, err);
        if (rc != 0)
            error_prefix(err, "%s", path);
    }
    buffer_release(&image);
    return rc;
}
