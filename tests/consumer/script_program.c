/* The consumer $CONSUMER, which runs scripts on $TOPIC and, as the handler "other", on
 * $OTHER_TOPIC. $IDENTIFY is the mode of its identify callback, if it has one. */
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
    if (getenv("IDENTIFY") != NULL)
        txbox_consumer_identify(consumer, identify_by_script, getenv("IDENTIFY"));
    return txbox_consumer_main(consumer, argc, argv);
}
