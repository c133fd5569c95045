/* Keeping room on the disk, so that consumers can drain a broker whose disk is full. Blocking.
 *
 * Sends are refused while less than the reserve is free. Because something else may fill the disk too, a
 * ballast file holds another half of the reserve, and is given up when the rest is nearly gone. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define SPACE_LACK_UNKNOWN UINT64_MAX

/* Makes or removes the ballast as needed. Returns the bytes that the disk lacks to have room for
 * `expected_bytes` beside that and the reserve. */
uint64_t space_check(const char *folder, uint64_t reserve, uint64_t expected_bytes);

/* For a writer that found the disk full. */
void space_drop_ballast(const char *folder);
