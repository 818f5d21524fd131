/* The files of the dashboard's page, built into the program. */
#pragma once

typedef struct {
    const char *path;
    const char *content_type;
    const char *content;
} txbox_page_file;

/* NULL if there is none at that path. */
const txbox_page_file *txbox_page_find(const char *path);
