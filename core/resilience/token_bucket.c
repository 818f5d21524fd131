#include "core/resilience/token_bucket.h"

#include <math.h>

/* Keeps an absurd rate or cost from overflowing a time: about 30 years. */
static const double WAIT_MAX_US = 1e15;

double txbox_rate_burst(txbox_rate rate)
{
    return rate.burst > 0 ? rate.burst : fmax(rate.per_second, 1);
}

static double spent_at(const txbox_token_bucket *bucket, txbox_rate rate, int64_t now_us)
{
    double elapsed_s = fmax((double)(now_us - bucket->at_us) / 1e6, 0);
    return fmax(bucket->spent - elapsed_s * rate.per_second, 0);
}

/* The tokens there now; negative in debt. */
static double level_at(const txbox_token_bucket *bucket, txbox_rate rate, int64_t now_us)
{
    if (rate.per_second <= 0)
        return INFINITY;
    return txbox_rate_burst(rate) - spent_at(bucket, rate, now_us);
}

int64_t txbox_token_bucket_wait_us(const txbox_token_bucket *bucket, txbox_rate rate, double cost,
                                   int64_t now_us)
{
    double missing = fmin(cost, txbox_rate_burst(rate)) - level_at(bucket, rate, now_us);
    if (missing <= 1e-9) /* rounding must not cost a second wait */
        return 0;
    return (int64_t)fmin(ceil(missing / rate.per_second * 1e6), WAIT_MAX_US);
}

void txbox_token_bucket_take(txbox_token_bucket *bucket, txbox_rate rate, double cost,
                             int64_t now_us)
{
    bucket->spent = rate.per_second > 0 ? fmax(spent_at(bucket, rate, now_us) + cost, 0) : 0;
    if (now_us > bucket->at_us)
        bucket->at_us = now_us;
}
