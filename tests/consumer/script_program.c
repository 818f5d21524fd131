/* The consumer $CONSUMER, which runs scripts on $TOPIC and, as the handler "other", on
 * $OTHER_TOPIC. */
#include "script.h"

#include <stdlib.h>

int main(int argc, char **argv)
{
    char *instance = getenv("TXBOX_INSTANCE_NAME");
    txbox_consumer *consumer = txbox_consumer_new(getenv("CONSUMER"));
    txbox_handler_set_name(txbox_consumer_on(consumer, getenv("TOPIC"), run_script, instance),
                           "main");
    if (getenv("OTHER_TOPIC") != NULL)
        txbox_handler_set_name(
            txbox_consumer_on(consumer, getenv("OTHER_TOPIC"), run_script, instance), "other");
    return txbox_consumer_main(consumer, argc, argv);
}
