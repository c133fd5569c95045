/* A connection to PostgreSQL whose calls block, but only the look-up of a host's name past a deadline. One
 * thread at a time uses it. */
#pragma once

#include "common/bytes.h"
#include "replication/outside/database.h"

#include <stdatomic.h>

enum {
    PQ_PARAMETERS_MAX = 10,
};

/* Set the first three fields, and zero the rest. */
struct pq {
    const struct database_config *config;
    uint64_t patience_ms; /* with a silent server */
    const atomic_bool *is_cancelled;
    struct pg_conn *connection;
    struct pg_result *result;
    uint64_t connections; /* made so far */
    size_t host;          /* of those that are listed: the next to call */
    bool is_unreplicated; /* the statement's commit has not waited for the database's replica */
};

struct pq_parameter {
    enum {
        PQ_END,
        PQ_BIGINT,
        PQ_TEXT,
        PQ_BYTEA,
    } type;
    uint64_t number;
    struct bytes bytes;
};

#define PQ_NUMBER(value) ((struct pq_parameter){PQ_BIGINT, .number = (value)})
#define PQ_STRING(value) ((struct pq_parameter){PQ_TEXT, .bytes = bytes_of_text(value)})
#define PQ_BYTES(value) ((struct pq_parameter){PQ_BYTEA, .bytes = (value)})

/* Connects if need be, and runs one statement as a transaction of its own, which is durable when it returns.
 * ERR_NOT_FOUND: a table is missing. After any other error the connection is closed, and the statement may
 * still take effect. */
int pq_run(struct pq *pq, const char *statement, const struct pq_parameter parameters[PQ_PARAMETERS_MAX],
           struct error *err);
#define PQ_RUN(pq, err, statement, ...) \
    pq_run(pq, statement, (const struct pq_parameter[PQ_PARAMETERS_MAX]){__VA_ARGS__}, err)

/* The result of the last statement. Numbers are bigint or boolean. */
size_t pq_rows(const struct pq *pq);
struct bytes pq_bytes(const struct pq *pq, size_t row, int column);
uint64_t pq_number(const struct pq *pq, size_t row, int column);

/* The next statement connects again. */
void pq_close(struct pq *pq);
