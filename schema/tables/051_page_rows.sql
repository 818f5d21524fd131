-- Its `headers` column is now text.
DROP FUNCTION IF EXISTS txbox.batch_rows;
