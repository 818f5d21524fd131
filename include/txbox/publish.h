#ifndef TXBOX_PUBLISH_H
#define TXBOX_PUBLISH_H

#include "api.h"

#endif
