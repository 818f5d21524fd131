#include "core/broker/holder.h"

txbox_code txbox_holder_refuse(const txbox_holder *holder, const char *kind, const char *name,
                               const char *other, txbox_error *err)
{
    return txbox_error_set(err, TXBOX_INVALID,
                           "%s %.60s belongs to %s%s, and two consumers would split its messages. "
                           "Give this one a %s of its own. Or, if it replaces that one for good, "
                           "stop that and start this once with TXBOX_CONSUMER_TAKE_OVER=%s",
                           kind, name, *other != '\0' ? "database " : "another consumer", other,
                           kind, holder->id);
}
