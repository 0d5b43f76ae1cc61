-- Makes $snapshot follow $previous in $chain: the rows that it repeats are not stored again, and
-- those that it lacks end at $previous. Identical rows are paired off one to one.
create or replace temporary table pairings as
with fingerprints as (
    select
        row_id,
        snapshot = $snapshot as is_new,
        hash(key, content, day, updated_at, outcome, rejected) as fingerprint
    from versions
    where
        last_snapshot is null
        and snapshot in (
            select snapshots.snapshot from snapshots
            where snapshots.chain = $chain or snapshots.snapshot = $snapshot
        )
)

select
    row_id,
    is_new,
    row_number() over (partition by fingerprint, is_new order by row_id)
    <= count(*) over (partition by fingerprint)
    - count(*) over (partition by fingerprint, is_new) as is_repeated
from fingerprints;

update versions
set last_snapshot = $previous
where row_id in (select pairings.row_id from pairings where not is_new and not is_repeated);

delete from versions
where
    snapshot = $snapshot
    and row_id in (select pairings.row_id from pairings where is_new and is_repeated);

-- Only the last snapshot of a chain is ever compared with a new one.
update snapshots
set chain = $chain, sketch = if(snapshot = $snapshot, sketch, null)
where snapshot in ($previous, $snapshot);
