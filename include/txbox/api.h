/* What every public header needs. Programs include <txbox.h> instead. */
#ifndef TXBOX_API_H
#define TXBOX_API_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
#define TXBOX_API extern "C" __attribute__((visibility("default")))
#else
#define TXBOX_API __attribute__((visibility("default")))
#endif

#define TXBOX_PRINTF(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))

/* The library's version, such as "0.1.0". Static. */
TXBOX_API const char *txbox_version(void);

#endif
