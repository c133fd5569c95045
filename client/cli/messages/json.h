/* Messages as JSON. */
#pragma once

#include "common/json.h"

#include <tandemq.h>

json_t *json_of_message(tq_message *message);
