#include "consumer/model/consumer.h"

#include "core/base/memory.h"

txbox_handler *txbox_consumer_find_handler(const txbox_consumer *consumer, const txbox_message *msg)
{
    txbox_handler *for_any_type = NULL;
    for (size_t i = 0; i < consumer->handler_count; i++) {
        txbox_handler *handler = consumer->handlers[i];
        if (!txbox_bytes_are(msg->topic, handler->topic))
            continue;
        if (handler->type == NULL)
            for_any_type = handler;
        else if (txbox_bytes_are(msg->type, handler->type))
            return handler;
    }
    return for_any_type;
}

txbox_settings *txbox_consumer_lane_settings(const txbox_consumer *consumer)
{
    size_t count = consumer->handler_count;
    txbox_settings *settings = txbox_alloc(count + 1, sizeof *settings);
    for (size_t i = 0; i < count; i++)
        txbox_settings_resolve(&settings[i], consumer->options, TXBOX_SCOPE_HANDLER,
                               consumer->handlers[i]->name);
    txbox_settings_resolve(&settings[count], consumer->options, TXBOX_SCOPE_PROCESS, NULL);
    return settings;
}

const char *txbox_consumer_first_name(const txbox_consumer *consumer)
{
    /* A consumer that only rehearses has not registered. */
    return consumer->first_name != NULL ? consumer->first_name : consumer->name;
}
