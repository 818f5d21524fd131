/* A sleep that another thread, or a signal handler, can cut short. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* `fd` is an eventfd, readable after a wake, so it can also join a poll(). */
typedef struct {
    int fd;
} txbox_waker;

void txbox_waker_init(txbox_waker *waker);
void txbox_waker_destroy(txbox_waker *waker);

/* Ends the current sleep, or else the next one. */
void txbox_waker_wake(const txbox_waker *waker);

/* Returns true if woken. A wait of 0 only takes a pending wake. */
bool txbox_waker_sleep_us(const txbox_waker *waker, int64_t wait_us);
