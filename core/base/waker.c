#include "core/base/waker.h"

#include "core/base/clock.h"

#include <poll.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

void txbox_waker_init(txbox_waker *waker)
{
    waker->fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (waker->fd < 0)
        abort();
}

void txbox_waker_destroy(txbox_waker *waker)
{
    close(waker->fd);
    waker->fd = -1;
}

void txbox_waker_wake(const txbox_waker *waker)
{
    eventfd_write(waker->fd, 1);
}

bool txbox_waker_sleep_us(const txbox_waker *waker, int64_t wait_us)
{
    struct pollfd woken = {.fd = waker->fd, .events = POLLIN};
    struct timespec wait = txbox_timespec(wait_us);
    if (wait_us > 0 && ppoll(&woken, 1, &wait, NULL) == 0)
        return false;
    eventfd_t wakes;
    return eventfd_read(waker->fd, &wakes) == 0;
}
