-- A row that the next extract repeats is stored once. It belongs to the snapshots of one chain from
-- versions.snapshot to last_snapshot, which is null while the chain's newest snapshot has it.
alter table versions add column last_snapshot integer;

-- The first of the snapshots that share their stored rows.
alter table snapshots add column chain integer;
-- The lowest keys of its rows: a MinHash sketch, to find the snapshot that a new one repeats.
alter table snapshots add column sketch ubigint[];
-- It replaces all earlier pulls. Null in schema 1, whose pulls held only recent rows.
alter table snapshots add column is_complete boolean;
alter table snapshots add column is_confirmed boolean default false;
-- The day on which the first of its rows that were dated in the future can be loaded.
alter table snapshots add column due_on date;
alter table snapshots drop column is_encoding_guessed;

alter table snapshots_absorbed add column until_change integer;

-- The row was stored before the configuration excluded it.
alter table revisions add column is_excluded boolean default false;

-- The exclusions that the revisions were made by.
alter table monitor add column exclusions varchar default '';
