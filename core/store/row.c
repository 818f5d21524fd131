#include "core/store/row.h"

/* PostgreSQL counts from 2000. */
static const int64_t POSTGRES_EPOCH_US = 946684800LL * 1000000;

txbox_bytes txbox_row_bytes(const PGresult *rows, int row, int column)
{
    int size = PQgetlength(rows, row, column);
    if (size == 0 && PQgetisnull(rows, row, column))
        return (txbox_bytes){0};
    return (txbox_bytes){PQgetvalue(rows, row, column), (size_t)size};
}

const char *txbox_row_text(const PGresult *rows, int row, int column)
{
    return txbox_row_bytes(rows, row, column).data;
}

int64_t txbox_row_int(const PGresult *rows, int row, int column)
{
    txbox_bytes bytes = txbox_row_bytes(rows, row, column);
    uint64_t bits = bytes.size > 0 && (bytes.data[0] & 0x80) ? UINT64_MAX : 0;
    for (size_t i = 0; i < bytes.size; i++)
        bits = bits << 8 | (uint8_t)bytes.data[i];
    return (int64_t)bits;
}

bool txbox_row_bool(const PGresult *rows, int row, int column)
{
    return txbox_row_int(rows, row, column) != 0;
}

double txbox_row_double(const PGresult *rows, int row, int column)
{
    int64_t bits = txbox_row_int(rows, row, column);
    double real;
    memcpy(&real, &bits, sizeof real);
    return real;
}

int64_t txbox_row_time_us(const PGresult *rows, int row, int column)
{
    if (PQgetisnull(rows, row, column))
        return 0;
    int64_t time_us = txbox_row_int(rows, row, column);
    return time_us > INT64_MAX - POSTGRES_EPOCH_US ? INT64_MAX : time_us + POSTGRES_EPOCH_US;
}

txbox_message txbox_row_message(const PGresult *rows, int row, int column)
{
    return (txbox_message){
        .topic = txbox_row_bytes(rows, row, column),
        .key = txbox_row_bytes(rows, row, column + 1),
        .id = txbox_row_bytes(rows, row, column + 2),
        .type = txbox_row_bytes(rows, row, column + 3),
        .headers = txbox_row_bytes(rows, row, column + 4),
        .payload = txbox_row_bytes(rows, row, column + 5),
        .published_at_us = txbox_row_time_us(rows, row, column + 6),
    };
}
