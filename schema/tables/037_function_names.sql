-- This is now txbox.count_parked().
DROP FUNCTION IF EXISTS txbox.census;
