-- name: report_announcements
SELECT txbox.report_announcements($1, $2::text[], $3::bigint[], $4::bigint[], $5::bigint[],
                                  $6::bigint[], $7::bigint[], $8::bigint[], $9::bigint[]);
