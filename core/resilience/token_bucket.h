/* A token bucket. It only says how long to wait; it never drops. Not thread-safe. */
#pragma once

#include <stdint.h>

typedef struct {
    double per_second; /* 0 is no limit */
    double burst;      /* the bucket's size; 0 is one second's worth, and at least 1 */
} txbox_rate;

/* Starts as {0}, which is full. The rate is an input, so it can change between calls. */
typedef struct {
    double spent; /* tokens missing at `at_us`; more than the burst is a debt */
    int64_t at_us;
} txbox_token_bucket;

double txbox_rate_burst(txbox_rate rate);

/* How long until `cost` tokens may be taken; 0 for now. A cost above the burst needs a full
 * bucket, and leaves a debt. */
int64_t txbox_token_bucket_wait_us(const txbox_token_bucket *bucket, txbox_rate rate, double cost,
                                   int64_t now_us);

/* Takes tokens whether or not they are there, so a caller can reserve them and then wait.
 * A negative cost gives them back. */
void txbox_token_bucket_take(txbox_token_bucket *bucket, txbox_rate rate, double cost,
                             int64_t now_us);
