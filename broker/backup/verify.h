/* Checking all of a data folder that no broker has open, without changing it. Blocking. */
#pragma once

#include "common/error.h"

#include <stdio.h>

/* Prints a summary if all is whole. A torn last write is no damage. */
int verify_folder(const char *folder, FILE *out, struct error *err);
