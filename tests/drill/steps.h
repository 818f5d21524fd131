/* How the drill finds a step of its consumer's handler. */
#pragma once

/* Values that show on the wire to PostgreSQL. */
#define LAST_STATEMENT "the handler's last statement"
#define CALL_NAME "charge_card"
#define CALL_REPLY "the gateway's receipt"

/* A consumer that finds this file at a step removes it and freezes: gateway, process id, step. */
#define FREEZE_REQUEST "%s.%d.%s"
#define BEFORE_CALL "before_call"
#define IN_CALL "in_call"
#define AFTER_CALL "after_call"
#define IN_RETRY "in_retry"
