/* A stream's new part on another group gets the settings of the others, and their consumer groups, which then
 * miss nothing there. */
#pragma once

#include "client/cli/manage/api.h"

/* Gives one group the stream that a row of stream_listing describes. Returns an exit code. */
int spanning_copy_stream(struct api *api, const json_t *row);

/* If some group has the stream, copies it to those of `groups` that lack it, with `partitions` unless that is
 * 0. Returns an exit code. */
int spanning_extend_stream(const struct api *api, const char *stream, const json_t *groups,
                           uint64_t partitions);

/* Creates the consumer groups that the stream has anywhere on those of `groups` that hold it. Their offsets
 * stay as they are. Returns an exit code. */
int spanning_share_consumer_groups(const struct api *api, const char *stream, const json_t *groups);
