#ifndef TXBOX_CONSUMER_H
#define TXBOX_CONSUMER_H

#include "api.h"

#endif
