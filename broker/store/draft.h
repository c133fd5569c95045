/* Making a new data folder out of a checkpoint's rows. Blocking; it needs no loop.
 * The identity file comes last, and until then a mark makes brokers refuse the folder, however this ends. */
#pragma once

#include "common/changeset.h"
#include "common/error.h"
#include "proto/data_format.h"

struct draft;

/* The folder must be new, empty, or what an unfinished draft has left; any other is refused untouched. */
int draft_open(struct draft **draft, const char *folder, struct error *err);

/* Rows come in order. It holds up to 16 MiB of them, and one more. */
int draft_add(struct draft *draft, const struct key *key, struct bytes value, struct error *err);

/* Gives the folder an empty journal behind `position`, a new store id and no history. Durable on return. */
int draft_finish(struct draft *draft, uint64_t position, enum data_format format, struct error *err);

/* If it is unfinished, removes all but the mark. Accepts NULL. */
void draft_close(struct draft *draft);
