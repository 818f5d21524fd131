#include "core/base/metrics.h"

#include "core/base/json.h"
#include "core/base/memory.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdatomic.h>
#include <utlist.h>

typedef enum { COUNTER, GAUGE, HISTOGRAM } metric_kind;
static const char *const kind_names[] = {"counter", "gauge", "histogram"};

static const struct {
    const char *name;
    metric_kind kind;
    const char *help;
    const char *labels[TXBOX_LABELS_MAX + 1];
} table[] = {
#define METRIC(id, kind, help, ...) {"txbox_" #id, kind, help, {__VA_ARGS__}},
#include "core/base/metrics/table.def"
#undef METRIC
};

static const double bucket_ends[] = {0.0001, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1,
                                     0.25,   0.5,   1,      2.5,   10,   60,    600};

struct txbox_series {
    json_t *labels;
    _Atomic double value; /* a histogram's sum */
    _Atomic uint64_t buckets[TXBOX_LENGTH(bucket_ends) + 1];
    atomic_bool is_hidden;
    txbox_series *next;
};

struct txbox_metrics {
    txbox_series *series[TXBOX_METRIC_COUNT];
};

/* One for all registries' lists, since printing reads two. Updating a series takes no lock. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static txbox_metrics process_metrics;

txbox_metrics *txbox_metrics_new(void)
{
    return txbox_alloc(1, sizeof(txbox_metrics));
}

void txbox_metrics_free(txbox_metrics *metrics)
{
    if (metrics == NULL)
        return;
    for (size_t metric = 0; metric < TXBOX_METRIC_COUNT; metric++) {
        txbox_series *series, *next;
        LL_FOREACH_SAFE (metrics->series[metric], series, next) {
            json_decref(series->labels);
            free(series);
        }
    }
    free(metrics);
}

txbox_metrics *txbox_process_metrics(void)
{
    return &process_metrics;
}

txbox_series *txbox_series_find(txbox_metrics *metrics, txbox_metric metric,
                                const char *const *values)
{
    json_t *labels = json_object();
    for (size_t i = 0; table[metric].labels[i] != NULL; i++) {
        txbox_bytes value = txbox_bytes_of(values[i] != NULL ? values[i] : "");
        json_object_set_new(labels, table[metric].labels[i], txbox_json_text(value));
    }

    pthread_mutex_lock(&lock);
    txbox_series *series = metrics->series[metric];
    while (series != NULL && !json_equal(series->labels, labels))
        series = series->next;
    if (series == NULL) {
        series = txbox_alloc(1, sizeof *series);
        series->labels = json_incref(labels);
        LL_APPEND(metrics->series[metric], series);
    }
    json_decref(labels);
    pthread_mutex_unlock(&lock);
    return series;
}

void txbox_series_add(txbox_series *counter, double amount)
{
    double seen = counter->value;
    while (!atomic_compare_exchange_weak(&counter->value, &seen, seen + amount))
        continue;
}

void txbox_series_set(txbox_series *gauge, double value)
{
    gauge->value = value;
    gauge->is_hidden = false;
}

void txbox_series_hide(txbox_series *gauge)
{
    gauge->is_hidden = true;
}

void txbox_series_observe(txbox_series *histogram, double seconds)
{
    size_t bucket = 0;
    while (bucket < TXBOX_LENGTH(bucket_ends) && seconds > bucket_ends[bucket])
        bucket++;
    histogram->buckets[bucket]++;
    txbox_series_add(histogram, MAX(seconds, 0)); /* two hosts' clocks can disagree */
}

/* Leaves the braces open, for a histogram's extra label. */
static void print_name(txbox_buffer *out, const char *name, const char *suffix, json_t *labels)
{
    txbox_buffer_printf(out, "%s%s", name, suffix);
    const char *separator = "{", *label;
    json_t *value;
    json_object_foreach (labels, label, value) {
        txbox_buffer_printf(out, "%s%s=\"", separator, label);
        for (const char *c = json_string_value(value); *c != '\0'; c++) {
            if (strchr("\\\"\n", *c) != NULL)
                txbox_buffer_add(out, "\\", 1);
            txbox_buffer_add(out, *c == '\n' ? "n" : c, 1);
        }
        txbox_buffer_add(out, "\"", 1);
        separator = ",";
    }
}

/* Through jansson, because printf's decimal point follows the program's locale. */
static void print_number(txbox_buffer *out, const char *before, double number, const char *after)
{
    bool is_whole = number == (double)(int64_t)number;
    json_t *value = is_whole ? json_integer((int64_t)number) : json_real(number);
    txbox_buffer_printf(out, "%s", before);
    txbox_json_print(out, value);
    txbox_buffer_printf(out, "%s", after);
    json_decref(value);
}

static void print_histogram(txbox_buffer *out, const char *name, const txbox_series *series)
{
    uint64_t count = 0;
    for (size_t i = 0; i < TXBOX_LENGTH(series->buckets); i++) {
        count += series->buckets[i];
        print_name(out, name, "_bucket", series->labels);
        if (i < TXBOX_LENGTH(bucket_ends))
            print_number(out, ",le=\"", bucket_ends[i], "\"");
        else
            txbox_buffer_printf(out, ",le=\"+Inf\"");
        txbox_buffer_printf(out, "} %" PRIu64 "\n", count);
    }
    print_name(out, name, "_sum", series->labels);
    print_number(out, "} ", series->value, "\n");
    print_name(out, name, "_count", series->labels);
    txbox_buffer_printf(out, "} %" PRIu64 "\n", count);
}

static void print_series(txbox_buffer *out, size_t metric, const txbox_series *first)
{
    const char *name = table[metric].name;
    for (const txbox_series *series = first; series != NULL; series = series->next) {
        if (table[metric].kind == HISTOGRAM) {
            print_histogram(out, name, series);
        } else if (!series->is_hidden) {
            print_name(out, name, "", series->labels);
            print_number(out, json_object_size(series->labels) > 0 ? "} " : " ", series->value,
                         "\n");
        }
    }
}

/* The process's series that are shown beside a registry's own. */
static const txbox_series *shared_series(const txbox_metrics *metrics, size_t metric)
{
    return metrics != &process_metrics ? process_metrics.series[metric] : NULL;
}

void txbox_metrics_print(const txbox_metrics *metrics, txbox_buffer *out)
{
    pthread_mutex_lock(&lock);
    for (size_t metric = 0; metric < TXBOX_METRIC_COUNT; metric++) {
        const char *name = table[metric].name;
        const txbox_series *own = metrics->series[metric], *shared = shared_series(metrics, metric);
        if (own != NULL || shared != NULL)
            txbox_buffer_printf(out, "# HELP %s %s\n# TYPE %s %s\n", name, table[metric].help, name,
                                kind_names[table[metric].kind]);
        print_series(out, metric, own);
        print_series(out, metric, shared);
    }
    pthread_mutex_unlock(&lock);
}

static void list_series(json_t *list, size_t metric, const txbox_series *first)
{
    for (const txbox_series *series = first; series != NULL; series = series->next) {
        if (table[metric].kind == HISTOGRAM || series->is_hidden)
            continue;
        json_array_append_new(list, json_pack("{ss so sf}", "name", table[metric].name, "labels",
                                              json_deep_copy(series->labels), "value",
                                              (double)series->value));
    }
}

json_t *txbox_metrics_json(const txbox_metrics *metrics)
{
    json_t *list = json_array();
    pthread_mutex_lock(&lock);
    for (size_t metric = 0; metric < TXBOX_METRIC_COUNT; metric++) {
        list_series(list, metric, metrics->series[metric]);
        list_series(list, metric, shared_series(metrics, metric));
    }
    pthread_mutex_unlock(&lock);
    return list;
}

void txbox_metrics_describe(txbox_buffer *out)
{
    txbox_buffer_printf(out, "| Metric | Kind | Labels | Meaning |\n|---|---|---|---|\n");
    for (size_t metric = 0; metric < TXBOX_METRIC_COUNT; metric++) {
        txbox_buffer_printf(out, "| `%s` | %s | ", table[metric].name,
                            kind_names[table[metric].kind]);
        for (size_t i = 0; table[metric].labels[i] != NULL; i++)
            txbox_buffer_printf(out, "%s%s", i > 0 ? ", " : "", table[metric].labels[i]);
        txbox_buffer_printf(out, " | %s |\n", table[metric].help);
    }
}
