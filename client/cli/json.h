/* JSON for people's and peers' bytes, which need not be UTF-8. Results are new references. */
#pragma once

#include <jansson.h>
#include <stdint.h>
#include <tandemq.h>

/* Bytes that are not UTF-8 are written as \xNN. */
json_t *json_of_text(const char *text);

/* Sixteen hex digits, since many readers round integers over 2^53. */
json_t *json_of_store_id(uint64_t store_id);

json_t *json_of_count(uint64_t count);

json_t *json_of_message(tq_message *message);

/* Prints one line on standard output, and takes the reference. */
void json_print(json_t *value);
