#include "broker/bridge/report.h"

#include "common/log.h"
#include "common/text.h"

enum {
    QUIET_MS = 10000,
};

const char *bridge_state_word(enum bridge_state state)
{
    static const char *const words[] = {
        [BRIDGE_STANDBY] = "standby",   [BRIDGE_CONNECTING] = "connecting", [BRIDGE_RUNNING] = "running",
        [BRIDGE_IMPAIRED] = "impaired", [BRIDGE_BLOCKED] = "blocked",       [BRIDGE_DOWN] = "down",
    };
    return words[state];
}

static bool may_speak(struct loop *loop, uint64_t *quiet_until_ms)
{
    uint64_t now_ms = loop_now_ms(loop);
    if (now_ms < *quiet_until_ms)
        return false;
    *quiet_until_ms = now_ms + QUIET_MS;
    return true;
}

void report_state(struct bridge_report *report, enum bridge_state state, const char *detail)
{
    report->state = state;
    text_escape(report->detail, sizeof report->detail, detail != NULL ? detail : "");
    if (detail != NULL && !may_speak(report->loop, &report->quiet_until_ms))
        return;
    if (detail != NULL)
        log_warning("bridge %s is %s: %s", report->name, bridge_state_word(state), detail);
    else if (state == BRIDGE_RUNNING && report->logged != state)
        log_info("bridge %s is running", report->name);
    report->logged = state;
}

void report_refusal(struct bridge_report *report, const char *fate, const char *cause)
{
    report->refused++;
    if (may_speak(report->loop, &report->refusals_quiet_until_ms))
        log_warning("bridge %s: a message %s: %s", report->name, fate, cause);
}
