/* Making a data folder out of a backup. Blocking. */
#pragma once

#include "broker/backup/backup_file.h"

/* Reads the file into a folder that draft_open accepts. What does not begin as a backup leaves it untouched.
 */
int restore_backup(struct backup_file *file, const char *folder, struct error *err);
