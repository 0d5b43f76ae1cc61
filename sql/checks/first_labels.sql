-- One row per label of the given columns, with the first live snapshot that has it.
select
    column_key,
    spelling,
    min(snapshot) as snapshot
from snapshot_cells
where
    list_contains($columns::varchar[], column_key)
    and snapshot in (select live.snapshot from snapshots_at($change) as live)
group by column_key, spelling
order by snapshot;
