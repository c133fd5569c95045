
#include "common/memory.h"

#include "broker/model/send.h"

uint64_t group_of(struct bytes name)
{
    uint64_t hash = bytes_hash(name);
    return name.size == 0 ? 0 : MAXIMUM(hash, 1);
}

uint64_t expiry_after(uint64_t now_ms, uint64_t ttl_ms)
{
    return ttl_ms == 0 ? EXPIRES_UNLESS_TAKEN : now_ms + MINIMUM(ttl_ms, INT64_MAX - now_ms);
}

void verdicts_clear(struct verdicts *verdicts)
{
    if (verdicts->at == NULL) /* as before nearly every request, and free(NULL) is slow */
        return;
    free(verdicts->at);
    *verdicts = (struct verdicts){0};
}
