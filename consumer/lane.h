/* How much of one handler's work runs at once. */
#pragma once

#include "consumer/batch.h"

typedef struct {
    size_t workers;
    size_t group_max;
    size_t busy;
    size_t batch_size; /* halves on trouble, and doubles on success */
    int64_t single_file_until_ms;
} txbox_lane_pace;

bool txbox_lane_has_room(const txbox_lane_pace *pace, int64_t now_ms);
size_t txbox_lane_batch_size(const txbox_lane_pace *pace);
void txbox_lane_learn(txbox_lane_pace *pace, const txbox_batch *batch, int64_t now_ms);
