/* Real Chromium, driven through ChromeDriver. Elements are found by XPath, and waited for. */
#pragma once

#include "support/test.h"

typedef struct {
    int port;
    const char *session;
} browser;

/* It closes when the test ends. */
const browser *browser_open(int width, int height);

void browser_go(const browser *b, const char *address);
void browser_click(const browser *b, const char *xpath);
void browser_type(const browser *b, const char *xpath, const char *text);

/* The value of a JavaScript expression, as a string. */
const char *browser_evaluate(const browser *b, const char *expression);
void browser_wait_for_text(const browser *b, const char *text);
