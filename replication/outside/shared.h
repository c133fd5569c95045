/* The mode of a data folder that several brokers share: who holds its lock is the master. A lock can be
 * lost without notice, so nothing commits until the folder has been seen, after the sync, to be still this
 * broker's. */
#pragma once

#include "replication/mode.h"

/* The store must have been opened as a shared one. */
mode_open_fn shared_open;
