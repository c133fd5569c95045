/* What both servers do around opening their ports. */
#pragma once

#include "common/loop.h"
#include "common/program.h"

/* Before any thread starts. */
void service_choose_log(const struct program_options *options);

/* Makes the loop's sockets speak TLS as the options say, and read the files again at each SIGHUP. It borrows
 * the options. */
int service_secure(struct loop *loop, const struct program_options *options, struct error *err);

/* Logs the configuration, and tells systemd if that has started the process. */
void service_announce(const struct program *program, const void *config);
