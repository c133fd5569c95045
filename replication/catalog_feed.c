#include "replication/catalog_feed.h"

#include "common/list.h"
#include "common/table.h"
#include "proto/limits.h"

enum {
    FRAME_BYTES_MAX = 8000,
    ITEM_OVERHEAD = 16, /* at most, beside the name */
    FRAME_ITEMS_MAX = FRAME_BYTES_MAX / ITEM_OVERHEAD,
};

struct item {
    UT_hash_handle by_key;
    struct list in_order;
    struct list in_gone; /* linked if it has gone */
    uint64_t change;
    uint32_t partitions;
    char key[]; /* the kind as one byte, then the name */
};

struct reader {
    struct list *next; /* NULL before its first read; the list's head when it has all */
    bool has_whole;
};

struct catalog_feed {
    uint64_t epoch;
    uint64_t changes;
    bool has_news;
    struct item *table;
    struct list order;
    struct list gone;
    struct reader readers[ADDRESS_LIST_MAX];
    Cluster__Catalog frame;
    Cluster__Destination items[FRAME_ITEMS_MAX];
    Cluster__Destination *item_list[FRAME_ITEMS_MAX];
};

#define FOR_READERS(reader, feed) \
    for (struct reader *reader = (feed)->readers; (reader) < (feed)->readers + ADDRESS_LIST_MAX; (reader)++)

struct catalog_feed *catalog_feed_new(void)
{
    struct catalog_feed *feed = NEW(struct catalog_feed);
    list_init(&feed->order);
    list_init(&feed->gone);
    return feed;
}

static void item_free(struct catalog_feed *feed, struct item *item)
{
    HASH_DELETE(by_key, feed->table, item);
    list_remove(&item->in_order);
    list_remove(&item->in_gone);
    free(item);
}

void catalog_feed_reset(struct catalog_feed *feed, uint64_t epoch)
{
    HASH_CLEAR(by_key, feed->table);
    LIST_FOR_ITEMS (struct item, each, &feed->order, in_order)
        free(each);
    list_init(&feed->order);
    list_init(&feed->gone);
    memset(feed->readers, 0, sizeof feed->readers);
    feed->epoch = epoch;
    feed->has_news = true;
}

void catalog_feed_free(struct catalog_feed *feed)
{
    catalog_feed_reset(feed, 0);
    free(feed);
}

/* Frees what has gone and no reader has yet to come to. */
static void prune(struct catalog_feed *feed)
{
    uint64_t unread = UINT64_MAX;
    FOR_READERS (reader, feed)
        if (reader->next != NULL && reader->next != &feed->order)
            unread = MINIMUM(unread, CONTAINER_OF(reader->next, struct item, in_order)->change);
    LIST_FOR_ITEMS (struct item, item, &feed->gone, in_gone) {
        if (item->change >= unread)
            break;
        item_free(feed, item);
    }
}

void catalog_feed_set(struct catalog_feed *feed, Cluster__Kind kind, const char *name, bool exists,
                      uint32_t partitions)
{
    char key[1 + DESTINATION_NAME_MAX + 1] = {(char)kind};
    size_t size = 1 + strlen(name);
    ASSERT(size < sizeof key);
    memcpy(key + 1, name, size);
    struct item *item = TABLE_FIND(by_key, feed->table, key, size);
    if (item == NULL) {
        item = memory_zeroed(sizeof *item + size + 1);
        memcpy(item->key, key, size + 1);
        TABLE_ADD(by_key, feed->table, item->key, size, item);
    }
    FOR_READERS (reader, feed) {
        if (reader->next == &item->in_order)
            reader->next = item->in_order.next;
        if (reader->next == &feed->order)
            reader->next = &item->in_order;
    }
    list_move_to_end(&feed->order, &item->in_order);
    list_remove(&item->in_gone);
    item->change = ++feed->changes;
    feed->has_news = true;
    if (exists) {
        item->partitions = partitions;
    } else {
        list_append(&feed->gone, &item->in_gone);
        prune(feed);
    }
}

bool catalog_feed_take_news(struct catalog_feed *feed)
{
    bool had_news = feed->has_news;
    feed->has_news = false;
    return had_news;
}

static void fill_frame(struct catalog_feed *feed, struct reader *reader)
{
    Cluster__Catalog *frame = &feed->frame;
    for (size_t size = 0; reader->next != &feed->order; reader->next = reader->next->next) {
        struct item *item = CONTAINER_OF(reader->next, struct item, in_order);
        size += ITEM_OVERHEAD + strlen(item->key + 1);
        if (size > FRAME_BYTES_MAX)
            break;
        Cluster__Destination *wire = &feed->items[frame->n_items];
        cluster__destination__init(wire);
        wire->kind = (Cluster__Kind)item->key[0];
        wire->name = item->key + 1;
        wire->partitions = item->partitions;
        wire->gone = list_is_linked(&item->in_gone);
        feed->item_list[frame->n_items++] = wire;
    }
}

const Cluster__Catalog *catalog_feed_read(struct catalog_feed *feed, size_t index)
{
    struct reader *reader = &feed->readers[index];
    Cluster__Catalog *frame = &feed->frame;
    prune(feed);
    if (feed->epoch == 0 || reader->next == &feed->order)
        return NULL;
    cluster__catalog__init(frame);
    frame->epoch = feed->epoch;
    frame->items = feed->item_list;
    frame->begins = reader->next == NULL;
    if (frame->begins)
        reader->next = feed->order.next;
    fill_frame(feed, reader);
    frame->ends = !reader->has_whole && reader->next == &feed->order;
    reader->has_whole |= frame->ends;
    return frame;
}

void catalog_feed_forget_reader(struct catalog_feed *feed, size_t reader)
{
    feed->readers[reader] = (struct reader){0};
}
