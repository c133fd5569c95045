/* What both servers do once they have their ports. */
#pragma once

#include "common/program.h"

/* Before any thread starts. */
void service_choose_log(const struct program_options *options);

/* Logs the configuration, and tells systemd if that has started the process. */
void service_announce(const struct program *program, const void *config);
