/* A small file that is replaced atomically and holds its contents twice, each copy with a checksum, so that
 * one damaged copy loses nothing. Blocking. */
#pragma once

#include "common/buffer.h"
#include "common/error.h"

enum {
    SEALED_CONTENTS_MAX = 64 * 1024
};

struct sealed_format {
    char magic[8];
    uint32_t version;
};

/* Durable on return. */
int sealed_file_write(const char *folder, const char *name, const struct sealed_format *format,
                      struct bytes contents, struct error *err);

/* Appends the contents to `out`. ERR_NOT_FOUND: no such file. ERR_DAMAGED: neither copy is whole.
 * ERR_INVALID: another kind of file, or a newer version. */
int sealed_file_read(const char *folder, const char *name, const struct sealed_format *format,
                     struct buffer *out, struct error *err);

/* Restores a damaged copy from the other, before that is damaged too. Only for the folder's owner. */
void sealed_file_mend(const char *folder, const char *name);
