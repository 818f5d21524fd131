#include "admin/grant.h"

#include "admin/grant.sql.h"
#include "admin/refusal.h"

txbox_code txbox_grant(txbox_db *db, const char *role, const char *duties, bool revokes,
                       txbox_error *err)
{
    txbox_code rc = txbox_db_query(db, NULL, err, revokes ? sql_revoke : sql_grant, role, duties);
    if (rc != TXBOX_OK && strcmp(err->sqlstate, "42501") == 0) /* insufficient_privilege */
        return txbox_error_wrap(err, "this needs the role that ran txbox migrate");
    return txbox_refusal_of(rc, err);
}
