/* Where a broker last reached each name server. The group record knows voters only by store id, so this is
 * what tells one that was emptied or replaced from one that is merely not asked. No I/O. */
#pragma once

#include "proto/group_record.h"

enum {
    ADDRESS_BOOK_MAX = 3 * VOTERS_MAX /* the voters, the former ones, and as many others */
};

struct address_book_entry {
    uint64_t store_id;
    struct address address;
};

/* A zeroed one is empty. */
struct address_book {
    struct address_book_entry entries[ADDRESS_BOOK_MAX]; /* oldest first */
    size_t count;
};

/* Returns whether it is news. A full book forgets its oldest name server that has no vote in `record`. */
bool address_book_note(struct address_book *book, const struct address_book_entry *entry,
                       const struct group_record *record);

/* Whether another name server, one of `answering`, now has the address of that one. */
bool address_book_is_replaced(const struct address_book *book, uint64_t store_id,
                              const struct voters *answering);
