#pragma once

#include <stddef.h>
#include <stdint.h>

/* CRC32C. Start with 0, and pass a result back in to go on over more bytes. */
uint32_t crc_update(uint32_t crc, const void *data, size_t size);
