#include "broker/store/address_book.h"

#include <string.h>

static size_t find(const struct address_book *book, uint64_t store_id)
{
    size_t index = 0;
    while (index < book->count && book->entries[index].store_id != store_id)
        index++;
    return index;
}

static size_t find_without_vote(const struct address_book *book, const struct group_record *record)
{
    size_t index = 0;
    while (voters_contain(&record->voters, book->entries[index].store_id) ||
           voters_contain(&record->old_voters, book->entries[index].store_id))
        index++;
    return index;
}

bool address_book_note(struct address_book *book, const struct address_book_entry *entry,
                       const struct group_record *record)
{
    size_t index = find(book, entry->store_id);
    if (index < book->count && address_equal(&book->entries[index].address, &entry->address))
        return false;
    if (index == ADDRESS_BOOK_MAX)
        index = find_without_vote(book, record);
    if (index < book->count)
        memmove(&book->entries[index], &book->entries[index + 1], (--book->count - index) * sizeof *entry);
    book->entries[book->count++] = *entry;
    return true;
}

bool address_book_is_replaced(const struct address_book *book, uint64_t store_id,
                              const struct voters *answering)
{
    size_t index = find(book, store_id);
    for (size_t i = 0; index < book->count && i < book->count; i++)
        if (i != index && voters_contain(answering, book->entries[i].store_id) &&
            address_equal(&book->entries[i].address, &book->entries[index].address))
            return true;
    return false;
}
