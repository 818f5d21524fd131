#include "admin/ui/page.h"

#include "admin/ui/page/actions.js.h"
#include "admin/ui/page/api.js.h"
#include "admin/ui/page/app.js.h"
#include "admin/ui/page/chart.js.h"
#include "admin/ui/page/dom.js.h"
#include "admin/ui/page/icon.svg.h"
#include "admin/ui/page/index.html.h"
#include "admin/ui/page/letters.js.h"
#include "admin/ui/page/message.js.h"
#include "admin/ui/page/overview.js.h"
#include "admin/ui/page/replays.js.h"
#include "admin/ui/page/style.css.h"
#include "core/base/memory.h"

#include <string.h>

static const char SCRIPT[] = "text/javascript; charset=utf-8";

static const txbox_page_file files[] = {
    {"/actions.js", SCRIPT, actions_js},
    {"/api.js", SCRIPT, api_js},
    {"/app.js", SCRIPT, app_js},
    {"/chart.js", SCRIPT, chart_js},
    {"/dom.js", SCRIPT, dom_js},
    {"/icon.svg", "image/svg+xml", icon_svg},
    {"/", "text/html; charset=utf-8", index_html},
    {"/letters.js", SCRIPT, letters_js},
    {"/message.js", SCRIPT, message_js},
    {"/overview.js", SCRIPT, overview_js},
    {"/replays.js", SCRIPT, replays_js},
    {"/style.css", "text/css; charset=utf-8", style_css},
};

const txbox_page_file *txbox_page_find(const char *path)
{
    for (size_t i = 0; i < TXBOX_LENGTH(files); i++) {
        if (strcmp(files[i].path, path) == 0)
            return &files[i];
    }
    return NULL;
}
