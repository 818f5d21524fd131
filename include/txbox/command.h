#ifndef TXBOX_COMMAND_H
#define TXBOX_COMMAND_H

#include "api.h"

#endif
