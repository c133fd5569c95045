/* Statuses, and each thread's last error text. */
#pragma once

#include "common/error.h"
#include "proto/client.pb-c.h"

#include <tandemq.h>

/* A status that is kept, with its text, for another thread to report. */
struct outcome {
    tq_status status;
    struct error cause;
};

/* Sets this thread's last error, escaped so that a peer's words are safe to print. */
void status_format(const char *format, ...) PRINTF_LIKE(1, 2);

/* Sets the last error and yields `status`. */
#define status_set(status, ...) (status_format(__VA_ARGS__), (status))
#define status_no_memory() status_set(TQ_NO_MEMORY, "out of memory")
#define status_no_thread() status_set(TQ_NO_MEMORY, "cannot start the client's thread: %m") /* with errno */

/* With this thread's last error, if it is a failure. */
struct outcome status_keep(tq_status status);

/* Returns the outcome's status; a failure's text becomes the last error. */
tq_status status_report(const struct outcome *outcome);

/* For a broker's answer to one request. */
tq_status status_from_code(Native__Code code);
