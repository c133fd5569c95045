#include "broker/store/dead_space.h"

#include "common/memory.h"

enum {
    ROW_OVERHEAD = 12, /* at most, beside the key and the value */
    /* Compaction starts when the dead rows take half as much as the live ones, so that the store stays under
     * twice their size. Some zone is then a third dead. */
    TOLERATED_PARTS = 3,
    /* In parts of a step. */
    IGNORED_IN_STORE = 4,
    IGNORED_IN_ZONE = 64,
};

static struct zone *insert_zone(struct dead_space *space, size_t index, const struct zone *zone)
{
    struct zone copy = *zone;
    GROW(space->zones, space->capacity, space->count + 1);
    memmove(space->zones + index + 1, space->zones + index, (space->count++ - index) * sizeof copy);
    space->zones[index] = copy;
    return &space->zones[index];
}

void dead_space_init(struct dead_space *space, const struct key_range *keys, uint64_t bytes,
                     uint64_t step_bytes)
{
    *space = (struct dead_space){.step_bytes = step_bytes, .end = keys->to};
    struct usage unknown = {bytes, bytes, bytes, bytes > 0 ? keys->to : keys->from, 0, 0};
    insert_zone(space, 0, &(struct zone){.from = keys->from, .usage = unknown});
}

void dead_space_release(struct dead_space *space)
{
    free(space->zones);
}

static const struct key *zone_end(const struct dead_space *space, size_t index)
{
    return index + 1 < space->count ? &space->zones[index + 1].from : &space->end;
}

static void add_usage(struct usage *sum, const struct usage *more)
{
    sum->bytes += more->bytes;
    sum->dead_bytes = MINIMUM(sum->dead_bytes + more->dead_bytes, sum->bytes);
    sum->largest_row = MAXIMUM(sum->largest_row, more->largest_row);
    sum->sure_bytes = MINIMUM(sum->sure_bytes + more->sure_bytes, sum->dead_bytes);
    if (sum->smallest_row == 0 || (more->smallest_row != 0 && more->smallest_row < sum->smallest_row))
        sum->smallest_row = more->smallest_row;
    if (key_is_below(&sum->top, &more->top))
        sum->top = more->top;
}

static struct usage total_usage(const struct dead_space *space)
{
    struct usage total = {0};
    for (size_t i = 0; i < space->count; i++) {
        total.bytes += space->zones[i].usage.bytes;
        total.dead_bytes += space->zones[i].usage.dead_bytes;
    }
    return total;
}

uint64_t dead_space_zone_bytes(const struct dead_space *space)
{
    return MAXIMUM(space->step_bytes, total_usage(space).bytes / (ZONES_MAX / 8));
}

uint64_t dead_space_bytes(const struct dead_space *space)
{
    return total_usage(space).dead_bytes;
}

static bool is_being_measured(const struct dead_space *space, const struct zone *zone)
{
    return space->is_measuring &&
           bytes_compare(key_bytes(&zone->from), key_bytes(&space->measured_from)) == 0;
}

/* The index of the first change from `start` on whose key is not below `key`. */
static size_t find_change(const struct changeset *set, size_t start, const struct key *key)
{
    for (size_t end = set->count; start < end;) {
        size_t middle = start + (end - start) / 2;
        if (key_is_below(&set->changes[middle].key, key))
            start = middle + 1;
        else
            end = middle;
    }
    return start;
}

/* Adds changes to a zone: those before `first_new`, each of which may have ended its largest row unless it is
 * new, and then new rows until it has `most_bytes`. Returns the index of the first that it has left. */
static size_t add_changes(struct dead_space *space, struct zone *zone, const struct changeset *set,
                          size_t start, size_t end, uint64_t most_bytes)
{
    size_t first_new = MINIMUM(find_change(set, start, &zone->usage.top), end);
    struct usage added = {.largest_row = zone->usage.largest_row};
    size_t next = start;
    for (; next < end && (next < first_new || zone->usage.bytes + added.bytes < most_bytes); next++) {
        const struct change *change = &set->changes[next];
        uint64_t size = ROW_OVERHEAD + change->key.size + (change->value != NULL ? change->value->size : 0);
        added.bytes += size;
        added.largest_row = MAXIMUM(added.largest_row, size);
        added.dead_bytes += change->value == NULL || zone->may_count_twice ? size : 0;
        added.dead_bytes += next < first_new && !change->is_new ? zone->usage.largest_row : 0;
        if (change->value == NULL && !zone->may_count_twice)
            added.sure_bytes += size + zone->usage.smallest_row;
        else if (change->value != NULL && (added.smallest_row == 0 || size < added.smallest_row))
            added.smallest_row = size;
    }
    if (next > start)
        added.top = key_after(key_bytes(&set->changes[next - 1].key));
    add_usage(&zone->usage, &added);
    if (is_being_measured(space, zone)) {
        /* The measurement may see these rows or miss them, and they may end ones that it sees. */
        struct usage *meanwhile = &space->written_meanwhile;
        uint64_t dead_bytes = meanwhile->dead_bytes + added.bytes + added.dead_bytes;
        add_usage(meanwhile, &added);
        meanwhile->dead_bytes = dead_bytes;
    }
    return next;
}

void dead_space_note_write(struct dead_space *space, const struct changeset *set)
{
    uint64_t zone_bytes = dead_space_zone_bytes(space);
    for (size_t i = 0, next = 0; i < space->count; i++) {
        struct zone *zone = &space->zones[i];
        size_t end = find_change(set, next, zone_end(space, i));
        bool may_divide = space->count < ZONES_MAX && !is_being_measured(space, zone);
        next = add_changes(space, zone, set, next, end, may_divide ? zone_bytes : UINT64_MAX);
        struct zone following = {
            .from = zone->usage.top, .usage.top = zone->usage.top, .may_count_twice = zone->may_count_twice};
        zone->may_count_twice = false;
        if (next < end && key_is_below(&zone->from, &following.from))
            insert_zone(space, i + 1, &following);
        else if (next < end)
            next = add_changes(space, zone, set, next, end, UINT64_MAX);
    }
}

bool dead_space_is_worth_compacting(const struct usage *usage, uint64_t step_bytes, enum urgency urgency)
{
    static const uint64_t sixteenths[] = {[URGENCY_NONE] = 14, [URGENCY_DUE] = 4, [URGENCY_LOW_ON_SPACE] = 1};
    return usage->dead_bytes >=
           MAXIMUM(usage->bytes * sixteenths[urgency] / 16, step_bytes / IGNORED_IN_ZONE);
}

bool dead_space_is_excessive(const struct dead_space *space)
{
    struct usage total = total_usage(space);
    return total.dead_bytes > MAXIMUM(total.bytes / TOLERATED_PARTS, space->step_bytes / IGNORED_IN_STORE);
}

static double dead_share(const struct zone *zone)
{
    return (double)zone->usage.dead_bytes / (double)zone->usage.bytes;
}

bool dead_space_choose(struct dead_space *space, enum urgency urgency, struct key_range *zone)
{
    const struct zone *best = NULL;
    ASSERT(!space->is_measuring);
    if (urgency != URGENCY_LOW_ON_SPACE && !dead_space_is_excessive(space))
        return false;
    for (const struct zone *each = space->zones; each < space->zones + space->count; each++)
        if (!each->has_failed && dead_space_is_worth_compacting(&each->usage, space->step_bytes, urgency) &&
            (best == NULL || dead_share(each) > dead_share(best)))
            best = each;
    if (best == NULL)
        return false;
    *zone = (struct key_range){best->from, *zone_end(space, (size_t)(best - space->zones))};
    space->is_measuring = true;
    space->measured_from = best->from;
    space->written_meanwhile = (struct usage){0};
    return true;
}

static size_t chosen_index(const struct dead_space *space)
{
    size_t index = 0;
    while (!is_being_measured(space, &space->zones[index]))
        index++;
    return index;
}

struct usage dead_space_chosen_usage(const struct dead_space *space)
{
    return space->zones[chosen_index(space)].usage;
}

/* Joins neighbours that have shrunk. */
static void join_small_zones(struct dead_space *space)
{
    uint64_t most_bytes = dead_space_zone_bytes(space) / 2;
    size_t count = 1;
    for (size_t i = 1; i < space->count; i++) {
        struct zone *last = &space->zones[count - 1];
        const struct zone *zone = &space->zones[i];
        if (last->usage.bytes + zone->usage.bytes > most_bytes || last->has_failed || zone->has_failed) {
            space->zones[count++] = *zone;
        } else {
            add_usage(&last->usage, &zone->usage);
            last->may_count_twice |= zone->may_count_twice;
        }
    }
    space->count = count;
}

static void set_usage(struct dead_space *space, size_t index, struct usage usage, bool is_writing)
{
    struct zone *zone = &space->zones[index];
    add_usage(&usage, &space->written_meanwhile);
    if (key_is_below(zone_end(space, index), &usage.top))
        usage.top = *zone_end(space, index);
    if (key_is_below(&usage.top, &zone->from))
        usage.top = zone->from;
    zone->usage = usage;
    zone->may_count_twice = is_writing;
}

void dead_space_note_measurement(struct dead_space *space, const struct measurement *measurement,
                                 bool is_writing)
{
    size_t index = chosen_index(space);
    struct usage usage = measurement->usage;
    struct usage rest = space->zones[index].usage;
    rest.sure_bytes -= MINIMUM(rest.sure_bytes, rest.bytes - MINIMUM(measurement->rest_bytes, rest.bytes));
    rest.bytes = measurement->rest_bytes;
    rest.dead_bytes = MINIMUM(rest.dead_bytes, rest.bytes);
    if (key_is_below(&measurement->range.to, zone_end(space, index))) {
        if (space->count < ZONES_MAX) {
            insert_zone(space, index + 1, &(struct zone){.from = measurement->range.to});
            set_usage(space, index + 1, rest, is_writing);
        } else {
            add_usage(&usage, &rest);
        }
    }
    set_usage(space, index, usage, is_writing);
    space->zones[index].has_failed = measurement->has_failed;
    space->is_measuring = false;
    join_small_zones(space);
}

void dead_space_retry(struct dead_space *space)
{
    for (size_t i = 0; i < space->count; i++)
        space->zones[i].has_failed = false;
}
