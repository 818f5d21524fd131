// The public header as C++11, linked against the shared library.
#include <txbox.h>

#include <cstdlib>
#include <string>

static txbox_outcome record(txbox_tx *tx, const txbox_message *msg, void *)
{
    const std::string body = txbox_message_text(msg);
    if (txbox_rows_int(txbox_query(tx, "SELECT 1"), 0, 0) != 1)
        return txbox_retry(tx, "no answer");
    txbox_exec(tx, "INSERT INTO applied (id, key, type, body, attempt) VALUES ($1, $2, $3, $4, $5)",
               txbox_message_id(msg), NULL, nullptr, txbox_bytea(body.data(), body.size()),
               txbox_attempt(tx));
    return TXBOX_DONE;
}

int main(int argc, char **argv)
{
    txbox_consumer *consumer = txbox_consumer_new(std::getenv("CONSUMER"));
    txbox_consumer_on(consumer, std::getenv("TOPIC"), record, nullptr);
    return txbox_consumer_main(consumer, argc, argv);
}
