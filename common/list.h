/* A circular, doubly linked list whose nodes live inside the items. The head is a node too.
 * A zeroed node is on no list; a head needs list_init. */
#pragma once

#include "common/check.h"

#include <stdbool.h>

struct list {
    struct list *next;
    struct list *prev;
};

/* Visits each node. The body may remove `node`, but no other. */
#define LIST_FOR_EACH(node, head)                                                     \
    for (struct list *node = (head)->next, *node##_next = node->next; node != (head); \
         node = node##_next, node##_next = node->next)

static inline void list_init(struct list *head)
{
    head->next = head;
    head->prev = head;
}

static inline bool list_is_empty(const struct list *head)
{
    return head->next == head;
}

static inline bool list_is_linked(const struct list *node)
{
    return node->next != NULL;
}

static inline void list_insert_before(struct list *place, struct list *node)
{
    node->next = place;
    node->prev = place->prev;
    place->prev->next = node;
    place->prev = node;
}

/* Does nothing if the node is on a list already. */
static inline void list_append(struct list *head, struct list *node)
{
    if (!list_is_linked(node))
        list_insert_before(head, node);
}

/* Does nothing if the node is on no list. */
static inline void list_remove(struct list *node)
{
    if (!list_is_linked(node))
        return;
    node->prev->next = node->next;
    node->next->prev = node->prev;
    node->next = NULL;
    node->prev = NULL;
}

/* Removes and returns the first node, or NULL. */
static inline struct list *list_pop(struct list *head)
{
    struct list *node = head->next;
    if (node == head)
        return NULL;
    head->next = node->next;
    node->next->prev = head;
    node->next = NULL;
    node->prev = NULL;
    return node;
}

/* Moves all nodes of `from` to the end of `head`. */
static inline void list_splice(struct list *head, struct list *from)
{
    if (list_is_empty(from))
        return;
    from->next->prev = head->prev;
    head->prev->next = from->next;
    from->prev->next = head;
    head->prev = from->prev;
    list_init(from);
}

static inline void list_move_to_end(struct list *head, struct list *node)
{
    list_remove(node);
    list_insert_before(head, node);
}

static inline void *list_item(const struct list *head, const struct list *node, size_t offset)
{
    return node != NULL && node != head ? (char *)node - offset : NULL;
}

/* For a list of the `member` fields of items. The first two give NULL if it is empty. */
/* NOLINTBEGIN(bugprone-macro-parentheses): a type and a name cannot have them. */
#define LIST_FIRST(type, head, member) ((type *)list_item(head, (head)->next, offsetof(type, member)))
#define LIST_POP(type, head, member) ((type *)list_item(head, list_pop(head), offsetof(type, member)))
#define LIST_FOR_ITEMS(type, item, head, member)                                                            \
    for (type *item = LIST_FIRST(type, head, member), *item##_after;                                        \
         item != NULL && (item##_after = list_item(head, item->member.next, offsetof(type, member)), true); \
         item = item##_after)
/* NOLINTEND(bugprone-macro-parentheses) */
