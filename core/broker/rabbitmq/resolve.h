#pragma once

#include "core/base/error.h"

#include <netdb.h>
#include <stdint.h>

/* getaddrinfo() for a TCP peer, with a deadline. The caller calls freeaddrinfo(). */
txbox_code txbox_resolve(const char *host, int port, int64_t deadline_us, struct addrinfo **found,
                         txbox_error *err);
