#include "tests/broker/flow.h"

flow flow_start(fixture *f, int partitions)
{
    flow self = {scene_set(f, partitions)};
    self.consumer = scene_start(&self.scene, "consumer");
    self.relay = start_txbox(f, "relay");
    flow_publish(&self, 100);
    flow_check(&self);
    return self;
}

void flow_publish(flow *self, int count)
{
    sql(self->scene.f->db,
        "SELECT txbox.publish(topic => '%s', id => n::text, payload => 'body'::text,"
        "                     key => 'k' || n %% 100) "
        "FROM generate_series(%d, %d) n",
        self->scene.topic, self->published + 1, self->published + count);
    self->published += count;
}

void flow_check(const flow *self)
{
    test_db *db = self->scene.f->db;
    wait_for_applied(db, self->published);
    assert_once_and_in_order(db, self->published);
    wait_for_parked(db, "");
}
