#include "admin/grant.h"

#include "admin/grant.sql.h"

txbox_code txbox_grant(txbox_db *db, const char *role, const char *duties, bool revokes,
                       txbox_error *err)
{
    if (txbox_db_query(db, NULL, err, revokes ? sql_revoke : sql_grant, role, duties) == TXBOX_OK)
        return TXBOX_OK;
    if (strcmp(err->sqlstate, "22023") == 0)
        return txbox_error_set(err, TXBOX_INVALID, "%s", err->text);
    if (strcmp(err->sqlstate, "42501") == 0)
        return txbox_error_wrap(err, "this needs the role that ran txbox migrate");
    return err->code;
}
