#include "consumer/retries.h"

#include "core/base/memory.h"
#include "core/store/row.h"

enum {
    PAGE_ROWS = 512,
    /* Another instance, or an operator, can make a row due at any time. */
    POLL_MS = 200,
    NEXT_PAGE_MS = 10,
    ROOM_MIN = 256,
};

enum { NUMBER, DUE_AT, WAIT_MS, KEY_HASH, TOPIC, TYPE };

typedef struct {
    int64_t due_at_us;
    int64_t number;
} cursor;

/* Each lane walks the due rows by itself, so a slow handler's heap of them hides no other's. */
struct txbox_retries {
    const txbox_consumer *consumer;
    txbox_workers *pool;
    cursor *cursors; /* by lane */
    PGresult *page;
    cursor page_start;
};

txbox_retries *txbox_retries_new(const txbox_consumer *consumer, txbox_workers *pool)
{
    txbox_retries *retries = txbox_alloc(1, sizeof *retries);
    retries->consumer = consumer;
    retries->pool = pool;
    retries->cursors = txbox_alloc(consumer->handler_count + 1, sizeof(cursor));
    return retries;
}

void txbox_retries_free(txbox_retries *retries)
{
    if (retries == NULL)
        return;
    free(retries->cursors);
    free(retries);
}

static txbox_code turn_to(txbox_retries *retries, txbox_db *db, cursor start, txbox_error *err)
{
    if (retries->page != NULL && retries->page_start.due_at_us == start.due_at_us &&
        retries->page_start.number == start.number)
        return TXBOX_OK;
    PQclear(retries->page);
    retries->page_start = start;
    return txbox_db_query(db, &retries->page, err,
                          "SELECT number, due_at, wait_ms, key_hash, topic, type "
                          "FROM txbox.due_parked($1, $2, $3, $4, $5)",
                          (int64_t)retries->consumer->owner, start.due_at_us, start.number, POLL_MS,
                          PAGE_ROWS);
}

static size_t lane_of_row(const txbox_retries *retries, int row)
{
    txbox_message view = {.topic = txbox_row_bytes(retries->page, row, TOPIC),
                          .type = txbox_row_bytes(retries->page, row, TYPE)};
    txbox_job job = {.handler = txbox_consumer_find_handler(retries->consumer, &view)};
    return txbox_job_lane(retries->consumer, &job);
}

/* Lists the lane's rows on the page and moves its cursor, back to the start if that was all.
 * Returns how long the lane can wait. */
static int64_t pick(txbox_retries *retries, size_t lane, size_t room, txbox_array *numbers)
{
    const PGresult *page = retries->page;
    const txbox_schedule *schedule = txbox_workers_lock(retries->pool);
    int row = 0;
    for (; row < PQntuples(page) && txbox_row_int(page, row, WAIT_MS) <= 0 && numbers->count < room;
         row++) {
        int64_t number = txbox_row_int(page, row, NUMBER);
        retries->cursors[lane] = (cursor){txbox_row_time_us(page, row, DUE_AT), number};
        if (lane_of_row(retries, row) == lane &&
            !txbox_schedule_has_parked(schedule, txbox_row_int(page, row, KEY_HASH), number))
            txbox_array_add_bigint(numbers, number);
    }
    txbox_workers_unlock(retries->pool);

    if (row == PAGE_ROWS || numbers->count == room)
        return NEXT_PAGE_MS;
    retries->cursors[lane] = (cursor){0};
    return row < PQntuples(page) ? txbox_row_int(page, row, WAIT_MS) : POLL_MS;
}

static txbox_code poll_lane(txbox_retries *retries, txbox_db *db, size_t lane, int64_t *wait_ms,
                            txbox_error *err)
{
    size_t room = txbox_workers_parked_room(retries->pool, lane);
    if (room < ROOM_MIN)
        return TXBOX_OK;
    if (turn_to(retries, db, retries->cursors[lane], err) != TXBOX_OK)
        return err->code;

    txbox_array numbers = {0};
    int64_t lane_wait_ms = pick(retries, lane, room, &numbers);
    *wait_ms = MIN(*wait_ms, lane_wait_ms);
    txbox_job *jobs = NULL;
    txbox_code rc = TXBOX_OK;
    if (numbers.count > 0)
        rc = txbox_jobs_load(retries->consumer, db, &numbers, (int64_t)room, &jobs, err);
    txbox_array_free(&numbers);
    txbox_schedule_add_parked(txbox_workers_lock(retries->pool), jobs);
    txbox_workers_unlock(retries->pool);
    return rc;
}

txbox_code txbox_retries_poll(txbox_retries *retries, txbox_db *db, int64_t *wait_ms,
                              txbox_error *err)
{
    *wait_ms = POLL_MS;
    txbox_code rc = TXBOX_OK;
    for (size_t lane = 0; lane <= retries->consumer->handler_count && rc == TXBOX_OK; lane++)
        rc = poll_lane(retries, db, lane, wait_ms, err);
    PQclear(retries->page);
    retries->page = NULL;
    return rc;
}

static bool ends_its_line(const txbox_batch *batch, size_t i)
{
    const txbox_job *job = batch->jobs[i];
    return job->is_in_line && job->is_last_read &&
           (job->fate == TXBOX_FATE_APPLIED || job->fate == TXBOX_FATE_DEGRADED);
}

txbox_code txbox_retries_load_sequel(txbox_session *session, const txbox_batch *batch, size_t room,
                                     txbox_job **sequel, txbox_error *err)
{
    /* The batch's own jobs are about to make room. Some is left for the other lines that are due.
     */
    int64_t max_rows = (int64_t)(room + batch->settled) - 2 * ROOM_MIN;
    txbox_array keys = {0}, fronts = {0};
    for (size_t i = 0; i < batch->settled && max_rows > 0; i++) {
        if (ends_its_line(batch, i))
            txbox_array_add_bigint(&keys, batch->jobs[i]->key_hash);
    }
    PGresult *rows = NULL;
    txbox_code rc = TXBOX_OK;
    if (keys.count > 0)
        rc = txbox_db_query(session->db, &rows, err, "SELECT txbox.line_fronts($1, $2::bigint[])",
                            (int64_t)session->consumer->owner, txbox_array_value(&keys));
    for (int row = 0; row < PQntuples(rows); row++)
        txbox_array_add_bigint(&fronts, txbox_row_int(rows, row, 0));
    if (fronts.count > 0)
        rc = txbox_jobs_load(session->consumer, session->db, &fronts, max_rows, sequel, err);
    PQclear(rows);
    txbox_array_free(&fronts);
    txbox_array_free(&keys);
    return rc;
}
