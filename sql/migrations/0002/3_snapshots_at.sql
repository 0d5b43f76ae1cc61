-- One row per snapshot that was neither withdrawn nor replaced after change number known_at.
create or replace macro kept_at(known_at) as table
-- Grouping is several times as fast as a window with a partition for each lineage.
with newest as (
    select
        max(snapshot) as snapshot,
        max(if(is_complete, snapshot, 0)) as complete_pull
    from snapshots
    where loaded_change <= known_at and coalesce(withdrawn_change > known_at, true)
    group by lineage
)

select *
from snapshots
where
    snapshot in (select newest.snapshot from newest)
    and not (is_pull and snapshot < (select max(newest.complete_pull) from newest));

-- One row per live snapshot: one that is kept, and that no later one has absorbed.
create or replace macro snapshots_at(known_at) as table
with kept as materialized (select * from kept_at(known_at))

select *
from kept
where snapshot not in (
    select absorbed.snapshot
    from snapshots_absorbed as absorbed
    semi join kept on absorbed.by_lineage = kept.lineage and absorbed.by_sha256 = kept.sha256
    where absorbed.since_change <= known_at and coalesce(absorbed.until_change > known_at, true)
);
