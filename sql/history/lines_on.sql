-- One row per application on the given days: where it came from.
select
    snapshots.name as snapshot,
    applications.row_id % 4294967296 as line,
    applications.day
from versions_at($known_at, list_min($days::date[]), list_max($days::date[])) as applications
inner join snapshots on applications.first_snapshot = snapshots.snapshot
where list_contains($days::date[], applications.day)
order by applications.day, applications.row_id;
