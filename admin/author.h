#pragma once

/* Who is making a change, for the record: USER@HOST. Caller frees. */
char *txbox_author(void);
