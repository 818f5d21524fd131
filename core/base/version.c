#include "txbox/api.h"

const char *txbox_version(void)
{
    return TXBOX_VERSION;
}
