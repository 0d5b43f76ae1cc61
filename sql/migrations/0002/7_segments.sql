-- The segment that a finding is about. Both are empty for the whole book.
alter table findings add column segment_column varchar default '';
alter table findings add column segment varchar default '';
