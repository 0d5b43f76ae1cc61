-- One row per key whose standing the $changed snapshots may alter; with $is_all, any snapshot.
create or replace temporary table contested as
with changed_days as materialized (
    select *
    from covers
    where $is_all or day in (
        select snapshot_days.day from snapshot_days
        where snapshot_days.snapshot in (select unnest($changed::integer[]))
    )
)

select key from shared
union
select versions.key
from live_rows_at($change) as versions
inner join live on versions.snapshot = live.snapshot
inner join changed_days on versions.day = changed_days.day
where $is_full and live.place < changed_days.place
union
select key
from revisions
where
    until_change is null
    and (
        $is_all
        or key in (select touched.key from rows_of($changed) as touched)
        or day in (select changed_days.day from changed_days)
    );

select count(*) as applications from contested;
