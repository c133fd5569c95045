/* Members joining and leaving a consumer group, and the division of partitions among them. */
#include "broker/core/stream/internal.h"

#include <inttypes.h>

static void set_leaving(struct assignment *assignment, bool is_leaving)
{
    assignment->member->assignment_count += (size_t)assignment->is_leaving - (size_t)is_leaving;
    assignment->is_leaving = is_leaving;
}

static void shed(struct stream_member *member)
{
    LIST_FOR_ITEMS (struct assignment, assignment, &member->assignments, node) {
        if (assignment->is_leaving ? member->assignment_count < member->share
                                   : member->assignment_count > member->share)
            set_leaving(assignment, !assignment->is_leaving);
        if (assignment->is_leaving && !assignment_has_pending(assignment))
            assignment_close(assignment, true);
    }
}

/* A member without a share may have taken assignments back after a reconnect. */
static void shed_strays(struct consumer_group *group)
{
    for (uint32_t i = 0; i < group->stream->partition_count; i++) {
        struct assignment *assignment = group->offsets[i].assignment;
        if (assignment == NULL || assignment->member->share > 0)
            continue;
        set_leaving(assignment, true);
        if (!assignment_has_pending(assignment))
            assignment_close(assignment, true);
    }
}

/* Only the oldest members have a share, and none ever loses all of it, so the others need no visit. */
static void rebalance(struct consumer_group *group)
{
    uint32_t count = group->stream->partition_count;
    size_t rank = 0;
    uint32_t next = 0;
    LIST_FOR_ITEMS (struct stream_member, member, &group->members, node) {
        /* Older members get the partitions that do not divide evenly. */
        member->share = count / group->member_count + (rank++ < count % group->member_count);
        if (member->share == 0)
            break;
        shed(member);
    }
    shed_strays(group);
    LIST_FOR_ITEMS (struct stream_member, member, &group->members, node) {
        if (member->share == 0)
            break;
        for (; next < count && member->assignment_count < member->share; next++)
            if (group->offsets[next].assignment == NULL && member_reads(&member->spec, next))
                assignment_open(member, next);
        assignments_resume(member);
    }
}

void members_rebalance_later(struct consumer_group *group)
{
    struct streams *streams = group->stream->streams;
    if (group->member_count == 0)
        return;
    list_append(&streams->unbalanced, &group->unbalanced);
    base_wake(streams->base);
}

void members_rebalance(struct streams *streams)
{
    for (struct list *node; (node = list_pop(&streams->unbalanced)) != NULL;)
        rebalance(CONTAINER_OF(node, struct consumer_group, unbalanced));
}

static int check_place(const struct streams *streams, uint32_t partitions, const struct member_spec *spec,
                       struct error *err)
{
    if (spec->partition != ANY_PARTITION && !spec->is_temporary)
        return error_set(err, ERR_INVALID, "a consumer group's member cannot choose its partition");
    if (spec->partition != ANY_PARTITION && spec->partition >= partitions)
        return error_set(err, ERR_INVALID, "the stream %s has no partition %" PRIu32, spec->stream,
                         spec->partition);
    if (streams->member_count >= CONSUMERS_MAX || streams->reader_count + partitions > READERS_MAX)
        return error_set(err, ERR_LIMIT, "streams can have %d consumers, which read %d partitions in all",
                         CONSUMERS_MAX, READERS_MAX);
    return 0;
}

/* `stream` is NULL if it is yet to be created. */
static int check_start(const struct stream *stream, uint32_t partitions, const struct member_spec *spec,
                       struct error *err)
{
    for (uint32_t i = 0; spec->start == START_OFFSET && i < partitions; i++) {
        uint64_t end = stream != NULL ? stream->partitions[i]->next : 0;
        if (member_reads(spec, i) && spec->start_at > end)
            return error_set(err, ERR_INVALID,
                             "offset %" PRIu64 " is past the end of partition %" PRIu32 ", which is %" PRIu64,
                             spec->start_at, i, end);
    }
    return 0;
}

static int found_group(struct consumer_group **group, struct stream *stream, const struct member_spec *spec,
                       struct error *err)
{
    Record__ConsumerGroup record = RECORD__CONSUMER_GROUP__INIT;
    record.name = (char *)spec->group;
    record.temporary = spec->is_temporary;
    record.start_ms =
        spec->start == START_TIME ? MINIMUM(spec->start_at, base_wall_ms(stream->streams->base) + 1) : 0;
    int rc = consumer_group_create(group, stream, &record, err);
    bool has_offsets = spec->start == START_END || spec->start == START_OFFSET;
    for (uint32_t i = 0; rc == 0 && has_offsets && i < stream->partition_count; i++)
        if (member_reads(spec, i))
            rc = consumer_group_set_offset(
                *group, i, spec->start == START_END ? stream->partitions[i]->next : spec->start_at, err);
    return rc;
}

/* A stream is created last, so that a refusal leaves none behind. */
static int find_group(struct consumer_group **group, struct streams *streams, const struct member_spec *spec,
                      struct error *err)
{
    int rc = name_check((struct destination){KIND_STREAM, "", spec->stream}, false, err);
    if (rc != 0)
        return rc;
    struct stream *stream = stream_find(streams, spec->stream);
    uint32_t partitions = stream_plan_partitions(streams, spec->stream, 0);
    rc = check_place(streams, partitions, spec, err);
    if (rc != 0)
        return rc;
    *group = stream != NULL ? consumer_group_find(stream, spec->group) : NULL;
    if (*group != NULL && (*group)->is_temporary != spec->is_temporary)
        return error_set(err, ERR_IN_USE, "that name is taken by another kind of consumer");
    if (*group != NULL)
        return 0;
    rc = check_start(stream, partitions, spec, err);
    if (rc == 0)
        rc = consumer_group_check_new(streams, spec->group, partitions, err);
    if (rc == 0)
        rc = stream_open(&stream, streams, spec->stream, 0, err);
    return rc != 0 ? rc : found_group(group, stream, spec, err);
}

int member_open(struct stream_member **result, struct streams *streams, const struct member_spec *spec,
                struct error *err)
{
    struct consumer_group *group = NULL;
    struct selector *selector = NULL;
    uint64_t first_new_id = streams->base->next_id;
    int rc = user_check(spec->user, RIGHT_READ, (struct destination){KIND_STREAM, "", spec->stream}, err);
    if (rc == 0 && spec->selector != NULL)
        rc = selector_compile(&selector, spec->selector, err);
    if (rc == 0)
        rc = matcher_admit(&streams->base->matcher, selector, err);
    if (rc == 0)
        rc = find_group(&group, streams, spec, err);
    if (rc != 0) {
        selector_free(selector);
        return rc;
    }
    struct stream_member *member = *result = NEW(struct stream_member);
    *member = (struct stream_member){
        .streams = streams, .group = group, .spec = *spec, .selector = selector, .is_paused = true};
    member->has_new_group = group->id >= first_new_id;
    member->spec.stream = member->spec.group = member->spec.selector = member->spec.label = NULL;
    member->label = memory_copy_text(spec->label != NULL ? spec->label : "");
    list_init(&member->assignments);
    list_init(&member->held);
    list_append(&group->members, &member->node);
    group->member_count++;
    streams->member_count++;
    members_rebalance_later(group);
    return 0;
}

bool member_has_new_group(const struct stream_member *member)
{
    return member->has_new_group;
}

void member_resume(struct stream_member *member)
{
    member->is_paused = false;
    assignments_resume(member);
}

void member_close(struct stream_member *member, enum leaving how)
{
    struct consumer_group *group = member->group;
    struct streams *streams = member->streams;
    LIST_FOR_ITEMS (struct assignment, each, &member->assignments, node)
        assignment_close(each, how == LEAVING_IN_ORDER);
    list_remove(&member->node);
    list_remove(&group->unbalanced);
    group->member_count--;
    streams->member_count--;
    selector_free(member->selector);
    free(member->label);
    free(member);
    if (group->is_temporary && group->member_count == 0 && how != LEAVING_FOR_NOW)
        base_record_deletion(streams->base, group->id);
    else
        members_rebalance_later(group);
}
