/* Checks the servers from the inside, as things happen, so that a broken promise shows at once and not only
 * if later faults turn it into a loss. It sees them through the linker's --wrap; the product has no hooks for
 * it.
 *
 *  - A version of the group record is chosen once, and an epoch is served once.
 *  - A journal position is committed with one content.
 *  - Each broker that the chosen record names has synced all that is committed.
 *  - What a broker had synced is there when it starts again.
 *  - Memory that waits for a checkpoint stays bounded. */
#pragma once

#include "tests/sim/cluster.h"

void referee_on_log(struct server *server, const char *text);
/* Before the server's store is closed or abandoned. */
void referee_on_store_gone(struct server *server);
/* A fault has taken data from its disk. With `silently`, the broker may be unable to tell. */
void referee_on_data_lost(struct server *server, bool silently);

const struct group_record *referee_record(void);
bool referee_record_names(const struct server *server);
/* Every name server has accepted the newest proposal, which is the chosen record, and every one of them
 * votes. */
bool referee_nameservers_agree(void);
void referee_on_nameserver_loss(const struct server *server);
/* The highest position that any master has committed. */
uint64_t referee_commit(void);
