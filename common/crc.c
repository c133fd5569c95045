#include "common/crc.h"

#include "common/check.h"

#include <isa-l/crc.h>
#include <limits.h>

uint32_t crc_update(uint32_t crc, const void *data, size_t size)
{
    ASSERT(size <= INT_MAX);
    return size == 0 ? crc : ~crc32_iscsi((unsigned char *)data, (int)size, ~crc);
}
