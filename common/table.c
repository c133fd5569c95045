#include "common/table.h"

#include <pthread.h>
#include <sodium.h>

static unsigned char hash_key[crypto_shorthash_KEYBYTES];

static void choose_key(void)
{
    randombytes_buf(hash_key, sizeof hash_key);
}

unsigned table_hash_bytes(const void *key, size_t size)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, choose_key);
    unsigned char digest[crypto_shorthash_BYTES];
    crypto_shorthash(digest, key, size, hash_key);
    unsigned hash;
    memcpy(&hash, digest, sizeof hash);
    return hash;
}

void table_grow(UT_hash_table *table)
{
    HASH_EXPAND_BUCKETS(unused, table, unused);
}
