#include "common/sealed_file.h"

#include "common/crc.h"
#include "common/disk.h"
#include "common/log.h"

/* A copy is: magic | version u32 | size u32 | contents | CRC32C u32, padded to whole blocks. */
enum {
    MAGIC_SIZE = 8,
    COPY_OVERHEAD = MAGIC_SIZE + 4 + 4 + 4,
    FILE_SIZE_MAX = 2 * (SEALED_CONTENTS_MAX + DISK_BLOCK_SIZE),
};

static int write_twice(const char *folder, const char *name, struct bytes copy, struct error *err)
{
    char draft[DISK_PATH_MAX];
    char path[DISK_PATH_MAX];
    size_t padded_size = disk_whole_blocks(copy.size);
    struct buffer image = {0};
    uint8_t *start = memset(buffer_extend(&image, 2 * padded_size), 0, 2 * padded_size);
    put_bytes(start, copy.data, copy.size);
    put_bytes(start + padded_size, copy.data, copy.size);
    struct file *file = NULL;
    int rc = file_open(&file, disk_path(draft, folder, "%s.new", name), FILE_WRITE, err);
    if (rc == 0)
        rc = file_resize(file, image.size, err);
    if (rc == 0)
        rc = file_write(file, 0, image.data, image.size, err);
    if (rc == 0)
        rc = file_sync(file, err);
    file_close(file);
    buffer_release(&image);
    if (rc == 0)
        rc = disk_rename(draft, disk_path(path, folder, "%s", name), err);
    return rc != 0 ? rc : disk_sync_folder(folder, err);
}

int sealed_file_write(const char *folder, const char *name, const struct sealed_format *format,
                      struct bytes contents, struct error *err)
{
    ASSERT(contents.size <= SEALED_CONTENTS_MAX);
    struct buffer copy = {0};
    uint8_t *out =
        put_bytes(buffer_extend(&copy, COPY_OVERHEAD + contents.size), format->magic, sizeof format->magic);
    out = put_u32(put_u32(out, format->version), (uint32_t)contents.size);
    out = put_bytes(out, contents.data, contents.size);
    put_u32(out, crc_update(0, copy.data, (size_t)(out - copy.data)));
    int rc = write_twice(folder, name, buffer_bytes(&copy), err);
    buffer_release(&copy);
    return rc;
}

/* The copy that `place` begins with, without its padding. It is empty unless it is whole. */
static struct bytes find_copy(struct bytes place)
{
    struct cursor cursor = cursor_over(place.data, place.size);
    cursor_take(&cursor, MAGIC_SIZE + 4);
    cursor_take(&cursor, cursor_u32(&cursor));
    size_t covered = place.size - cursor.left;
    uint32_t crc = cursor_u32(&cursor);
    bool is_whole = !cursor.overrun && crc == crc_update(0, place.data, covered);
    return (struct bytes){place.data, is_whole ? covered + 4 : 0};
}

/* Returns how many are whole. */
static size_t choose_copy(const struct buffer *image, struct bytes *copy)
{
    size_t half = image->size / 2;
    struct bytes first = find_copy(buffer_bytes(image));
    struct bytes second = half > 0 ? find_copy((struct bytes){image->data + half, half}) : (struct bytes){0};
    *copy = first.size > 0 ? first : second;
    return (size_t)(first.size > 0) + (second.size > 0);
}

static int read_copy(struct bytes copy, const struct sealed_format *format, struct buffer *out,
                     struct error *err)
{
    if (copy.size == 0)
        return error_set(err, ERR_DAMAGED, "it is damaged, or TandemQ did not write it");
    struct cursor cursor = cursor_over(copy.data, copy.size);
    const uint8_t *magic = cursor_take(&cursor, sizeof format->magic);
    uint32_t version = cursor_u32(&cursor);
    size_t size = cursor_u32(&cursor);
    if (memcmp(magic, format->magic, sizeof format->magic) != 0)
        return error_set(err, ERR_INVALID, "it belongs to another kind of TandemQ process");
    if (version > format->version)
        return error_set(err, ERR_INVALID,
                         "it has format %u and this release reads up to %u; run a newer release", version,
                         format->version);
    buffer_append(out, cursor.data, size);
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
        struct bytes copy;
        choose_copy(&image, &copy);
        rc = read_copy(copy, format, out, err);
        if (rc != 0)
            error_prefix(err, "%s", path);
    }
    buffer_release(&image);
    return rc;
}

void sealed_file_mend(const char *folder, const char *name)
{
    char path[DISK_PATH_MAX];
    struct buffer image = {0};
    struct bytes copy;
    struct error err;
    if (read_whole(disk_path(path, folder, "%s", name), &image, &err) == 0 && image.data != NULL &&
        choose_copy(&image, &copy) == 1) {
        bool is_mended = write_twice(folder, name, copy, &err) == 0;
        log_warning("one of the two copies in %s was damaged; %s", path,
                    is_mended ? "it is mended" : err.text);
    }
    buffer_release(&image);
}
