#ifndef TXBOX_DEPENDENCY_H
#define TXBOX_DEPENDENCY_H

#include "api.h"

#endif
