/* Messages as JSON, and printing it. */
#pragma once

#include "common/json.h"

#include <tandemq.h>

json_t *json_of_message(tq_message *message);

/* Prints one line on standard output, and takes the reference. */
void json_print(json_t *value);
