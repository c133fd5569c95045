
#include "common/memory.h"

#include "broker/model/send.h"

uint64_t group_of(struct bytes name)
{
    uint64_t hash = 0xcbf29ce484222325;
    for (size_t i = 0; i < name.size; i++)
        hash = (hash ^ name.data[i]) * 0x100000001b3;
    return name.size == 0 ? 0 : MAXIMUM(hash, 1);
}

uint64_t expiry_after(uint64_t now_ms, uint64_t ttl_ms)
{
    return ttl_ms == 0 ? EXPIRES_UNLESS_TAKEN : now_ms + MINIMUM(ttl_ms, INT64_MAX - now_ms);
}

void verdicts_clear(struct verdicts *verdicts)
{
    free(verdicts->at);
    *verdicts = (struct verdicts){0};
}
