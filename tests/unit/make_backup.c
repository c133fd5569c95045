/* make-backup DIR [GROUP]: writes a backup of a stopped broker's folder to standard output, by way of the
 * broker's own producer. It gives tests/process/test_backup.py its files. */
#include "broker/backup/producer.h"
#include "broker/engine.h"
#include "common/os/os.h"

#include <stdlib.h>

static struct loop *loop;
static struct engine *engine;

static void advance(void *arg)
{
    (void)arg;
    engine_advance(engine);
    loop_break(loop);
}

int main(int argc, char **argv)
{
    static uint8_t piece[64 * KIB];
    static struct task changed = {.run = advance};
    struct store_config config = {argv[1], argc > 2 ? argv[2] : NULL, 32 * MIB, 0, 1 * MIB};
    struct store *store;
    struct backup *backup;
    struct error err;
    loop = loop_new(argv);
    ASSERT(store_open(&store, loop, &config, &changed, &err) == 0);
    engine = engine_open(store, &(struct engine_config){.memory_limit = 256 * MIB});
    struct backup_setup setup = {journal_commit(store->journal), BACKUP_PATIENCE_MS, advance, NULL};
    ASSERT(backup_open(&backup, store, &setup, &err) == 0);
    for (;;) {
        size_t size;
        int rc = backup_read(backup, piece, sizeof piece, &size, &err);
        ASSERT((rc == 0 || rc == ERR_BUSY) && fwrite(piece, 1, size, stdout) == size);
        if (rc == ERR_BUSY)
            loop_run(loop);
        else if (size == 0)
            break;
    }
    backup_close(backup);
    engine_close(engine);
    store_close(store);
    task_cancel(&changed);
    loop_free(loop);
    return EXIT_SUCCESS;
}
