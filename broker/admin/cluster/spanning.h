/* A stream's new part on another group gets the settings of the others, and their consumer groups, which then
 * miss nothing there. Results are those of api.h. */
#pragma once

#include "client/cluster/groups.h"

extern const struct api_list stream_list;

/* The first of the rows of stream_list that is of that stream, and of `group` unless that is NULL; or NULL.
 */
const json_t *spanning_find_part(const json_t *rows, const char *stream, const char *group);

/* Gives a group the stream that such a row describes, with `partitions` unless that is empty. */
int spanning_copy_stream(const struct api *api, const char *group, const json_t *row, const char *partitions);

/* Creates the consumer groups that the stream has anywhere on those of `groups` that hold it. Their offsets
 * stay as they are. */
int spanning_share_consumer_groups(struct api *api, const char *stream, const json_t *groups);
