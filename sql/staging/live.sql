-- One row per live snapshot, with its place in the order of snapshots.
create or replace temporary table live as
select
    *,
    dense_rank() over (order by order_day, run) as place
from snapshots_at($change);

-- One row per day that full extracts cover, with the place of the last of them.
create or replace temporary table covers as
select
    snapshot_days.day,
    max(live.place) as place
from snapshot_days
inner join live on snapshot_days.snapshot = live.snapshot
where $is_full
group by snapshot_days.day;

-- One row per live version with an id that a $changed snapshot has; with $is_all, with any id.
select key
from live_rows_at($change)
where
    rejected is null
    and first_snapshot in (select snapshots.snapshot from snapshots where snapshots.has_ids)
    and ($is_all or key in (select touched.key from rows_of($changed) as touched));
