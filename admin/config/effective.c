#include "admin/config/effective.h"

#include "core/base/json.h"
#include "core/base/memory.h"
#include "core/base/options.h"

/* Of a URL, the scheme and what is between the credentials and the query. Of anything else, and of
 * a URL where it is unclear which '@' ends the credentials, nothing. */
static char *hide_secret(const txbox_setting *setting, const char *value)
{
    const char *hosts = strstr(value, "://"), *at = strrchr(value, '@');
    const char *query = strchrnul(value, '?');
    if (strstr(setting->name, "url") == NULL || hosts == NULL || strchr(value, ' ') != NULL ||
        (at != NULL && (at > query || at < hosts)) || query < hosts)
        return txbox_strdup("***");

    int scheme_size = (int)(hosts + 3 - value);
    hosts = at != NULL ? at : hosts + 3;
    return txbox_format("%.*s%s%.*s%s", scheme_size, value, at != NULL ? "***" : "",
                        (int)(query - hosts), hosts, *query != '\0' ? "?***" : "");
}

static json_t *entry(const char *name, const char *value, const char *origin)
{
    return json_pack("{so so so}", "name", txbox_json_text(txbox_bytes_of(name)), "value",
                     txbox_json_text(txbox_bytes_of(value)), "origin",
                     txbox_json_text(txbox_bytes_of(origin)));
}

static void add_assignment(const txbox_assignment *assignment, void *by_name)
{
    const txbox_setting *setting = assignment->path.setting;
    char *name = txbox_setting_spell(&assignment->path);
    char *value = setting->traits & TXBOX_SETTING_SECRET ? hide_secret(setting, assignment->value)
                                                         : txbox_strdup(assignment->value);
    json_object_set_new_nocheck(by_name, name, entry(name, value, assignment->place));
    free(value);
    free(name);
}

json_t *txbox_config_effective(txbox_options *options)
{
    json_t *by_name = json_object();
    for (const txbox_setting *setting = txbox_setting_table; setting->name != NULL; setting++) {
        if (setting->kind != TXBOX_KIND_PASSTHROUGH)
            json_object_set_new(by_name, setting->name,
                                entry(setting->name, setting->fallback, "default"));
    }
    txbox_options_each(options, add_assignment, by_name);

    json_t *list = json_array(), *item;
    const char *name;
    json_object_foreach (by_name, name, item)
        json_array_append(list, item);
    json_decref(by_name);
    return list;
}

static void describe_range(txbox_buffer *out, const char *range)
{
    for (const char *c = range != NULL ? range : ""; *c != '\0'; c++) {
        bool is_dots = strncmp(c, "..", 2) == 0;
        if (is_dots || *c == '|')
            txbox_buffer_printf(out, "%s", is_dots ? " to " : ", ");
        else
            txbox_buffer_add(out, c, 1);
        c += is_dots;
    }
}

static void describe_traits(txbox_buffer *out, unsigned traits)
{
    static const struct {
        unsigned trait;
        const char *word;
    } words[] = {
        {TXBOX_SETTING_LIVE, "live"},           {TXBOX_SETTING_SECRET, "secret"},
        {TXBOX_SCOPE_ROUTE, "route"},           {TXBOX_SCOPE_HANDLER, "handler"},
        {TXBOX_SCOPE_DEPENDENCY, "dependency"},
    };
    const char *separator = "";
    for (size_t i = 0; i < TXBOX_LENGTH(words); i++) {
        if (traits & words[i].trait) {
            txbox_buffer_printf(out, "%s%s", separator, words[i].word);
            separator = ", ";
        }
    }
}

void txbox_config_describe(txbox_buffer *out)
{
    txbox_buffer_printf(out, "| Setting | Default | Range | Traits | Meaning |\n");
    txbox_buffer_printf(out, "|---|---|---|---|---|\n");
    for (const txbox_setting *setting = txbox_setting_table; setting->name != NULL; setting++) {
        txbox_buffer_printf(out, "| `%s%s` | %s | ", setting->name,
                            setting->kind == TXBOX_KIND_PASSTHROUGH ? ".*" : "",
                            setting->fallback != NULL ? setting->fallback : "");
        describe_range(out, setting->range);
        txbox_buffer_printf(out, " | ");
        describe_traits(out, setting->traits);
        txbox_buffer_printf(out, " | %s |\n", setting->help);
    }
}
