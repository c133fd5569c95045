#include "broker/session/streams.h"

#include "broker/core/stream/stream.h"
#include "broker/model/properties.h"
#include "broker/session/internal.h"

static int check_right(const struct session *session, enum right right, const char *name, struct error *err)
{
    return user_check(session->user, right, (struct destination){KIND_STREAM, "", name}, err);
}

int session_find_stream(struct stream **stream, const struct session *session, const char *name,
                        struct error *err)
{
    int rc = check_right(session, RIGHT_READ, name, err);
    *stream = rc == 0 ? stream_find(session_core(session)->streams, name) : NULL;
    return rc != 0 || *stream != NULL ? rc
                                      : error_set(err, ERR_NOT_FOUND, "the stream %s does not exist", name);
}

int session_find_place(struct stream_place *place, const struct session *session, uint64_t handle,
                       struct error *err)
{
    if (!place_from_handle(place, session_core(session)->streams, handle))
        return error_set(err, ERR_NOT_FOUND, "no message that is kept has this offset");
    return check_right(session, RIGHT_READ, stream_inspect(place->stream).name, err);
}

int session_open_stream(struct stream **stream, struct session *session, enum right right, const char *name,
                        uint32_t suggested, struct error *err)
{
    int rc = check_right(session, right, name, err);
    return rc != 0 ? rc : stream_open(stream, session_core(session)->streams, name, suggested, err);
}

struct place_facts place_inspect(struct stream_place place)
{
    return (struct place_facts){stream_inspect(place.stream),
                                partition_inspect(place.stream, place.partition), place_to_handle(place)};
}

struct group_progress place_find_progress(struct stream_place place, const char *name)
{
    const struct consumer_group *group = consumer_group_find(place.stream, name);
    if (group == NULL)
        return (struct group_progress){false, NO_OFFSET, ""};
    return (struct group_progress){true, consumer_group_offset(group, place.partition),
                                   consumer_group_filter(group)};
}

int place_store_offset(struct stream_place place, const char *name, struct error *err)
{
    struct consumer_group *group;
    int rc = consumer_group_open(&group, place.stream, name, err);
    return rc != 0 ? rc : consumer_group_set_offset(group, place.partition, place.offset, err);
}

int place_store_filter(struct stream_place place, const char *name, const char *selector, struct error *err)
{
    struct consumer_group *group;
    int rc = consumer_group_open(&group, place.stream, name, err);
    return rc != 0 ? rc : consumer_group_set_filter(group, selector, err);
}

bool place_lease(struct stream_place place, const char *name, uint64_t holder, bool takes)
{
    struct consumer_group *group = consumer_group_find(place.stream, name);
    if (!takes && group != NULL)
        consumer_group_end_lease(group, place.partition, holder);
    return takes && consumer_group_open(&group, place.stream, name, ERROR_IGNORED) == 0 &&
           consumer_group_lease(group, place.partition, holder);
}

int session_reader_open(struct session_reader *reader, struct session *session,
                        const struct reader_spec *spec, struct error *err)
{
    int rc = matcher_admit(base_matcher(session_core(session)->base), spec->selector, err);
    rc = rc != 0 ? rc : reader_open(&reader->reader, spec, err);
    if (rc == 0 && client_has_room(session->client))
        session_reader_resume(reader);
    return rc;
}

void session_reader_close(struct session_reader *reader)
{
    reader_close(reader->reader);
}

void session_reader_resume(struct session_reader *reader)
{
    reader_resume(reader->reader, reader->wanted);
}

void session_reader_report(struct session_reader *reader)
{
    reader_make_ready(reader->reader);
}

uint64_t session_reader_offset(const struct session_reader *reader)
{
    return reader_offset(reader->reader);
}
