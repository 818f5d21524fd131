/* Time and chance: the inputs that pure code is handed. */
#pragma once

#include <stdint.h>

/* Monotonic. For deadlines and durations. */
int64_t txbox_now_us(void);
int64_t txbox_now_ms(void);

/* Since the Unix epoch. */
int64_t txbox_wall_us(void);

/* Uniform in [0, 1). For jitter; not for secrets. */
double txbox_random(void);
