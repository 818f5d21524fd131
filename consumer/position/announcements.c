/* Passes on what relays have announced. They repeat it, so a failed sync loses nothing. */
#include "consumer/position/state.h"

#include "consumer/store/announcements.sql.h"
#include "core/store/params.h"

enum { TOPIC, ORIGIN, STREAM, CONFIRMED, RUN, PREVIOUS, SENT, ANNOUNCED, COLUMNS };

void txbox_announcements_queue(txbox_tracker *tracker)
{
    txbox_array columns[COLUMNS] = {0};
    for (txbox_announcement heard; txbox_source_take_announcement(tracker->source, &heard);) {
        txbox_array_add_text(&columns[TOPIC], heard.topic.data);
        txbox_array_add_bigint(&columns[ORIGIN], heard.origin);
        txbox_array_add_bigint(&columns[STREAM], heard.stream);
        txbox_array_add_bigint(&columns[CONFIRMED], heard.confirmed);
        txbox_array_add_bigint(&columns[RUN], heard.run);
        txbox_array_add_bigint(&columns[PREVIOUS], heard.previous);
        txbox_array_add_bigint(&columns[SENT], heard.sent_us);
        txbox_array_add_bigint(&columns[ANNOUNCED], heard.announced_us);
    }
    if (columns[TOPIC].count == 0)
        return;
    txbox_async_queue(tracker->async, NULL, NULL, sql_report_announcements,
                      (int64_t)tracker->consumer->owner, txbox_array_value(&columns[TOPIC]),
                      txbox_array_value(&columns[ORIGIN]), txbox_array_value(&columns[STREAM]),
                      txbox_array_value(&columns[CONFIRMED]), txbox_array_value(&columns[RUN]),
                      txbox_array_value(&columns[PREVIOUS]), txbox_array_value(&columns[SENT]),
                      txbox_array_value(&columns[ANNOUNCED]));
    for (int i = 0; i < COLUMNS; i++)
        txbox_array_free(&columns[i]);
}
