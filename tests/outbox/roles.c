#include "tests/outbox/roles.h"

const char *url_as(fixture *f, const char *duty)
{
    const char *role = db_new_role(f->db);
    txbox_output(f, "grant", role, "--as", duty, "--database-url", f->db->url);
    return url_with_user(f->db->url, role);
}
