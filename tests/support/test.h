/* The one header that a test includes.
 *
 *     static void a_published_message_arrives(fixture *f)
 *     {
 *         const char *topic = broker_new_topic(f->broker, 1);
 *         start_txbox(f, "relay");
 *         sql(f->db, "SELECT txbox.publish(topic => '%s', payload => 'hello')", topic);
 *         assert_string_equal(broker_read(f->broker, topic)->body, "hello");
 *     }
 *
 *     int main(void)
 *     {
 *         const struct CMUnitTest tests[] = {broker_test(a_published_message_arrives)};
 *         return run_fixture_tests(tests);
 *     }
 *
 * A helper fails the test rather than return an error, and what it returns lasts until the test
 * ends: nothing is freed by hand. Call helpers from the test's own thread only. */
#ifndef SUPPORT_TEST_H
#define SUPPORT_TEST_H

#include "support/broker.h"
#include "support/check.h"
#include "support/database.h"
#include "support/fixture.h"
#include "support/http.h"
#include "support/lifetime.h"
#include "support/process.h"
#include "support/proxy.h"
#include "support/server.h"
#include "support/url.h"

#endif
