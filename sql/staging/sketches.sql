-- Sketches the snapshots from $first on.
update snapshots
set sketch = stored.sketch
from (
    select
        snapshot,
        min(key, 64) as sketch
    from versions
    where snapshot >= $first and rejected is null
    group by snapshot
) as stored
where snapshots.snapshot = stored.snapshot;

-- One row for each of them, and for the last snapshot of each of the $count newest earlier chains.
with last_of_chain as (
    select max(snapshot) as snapshot
    from snapshots
    where snapshot < $first and sketch is not null
    group by chain
    order by snapshot desc
    limit $count
)

select
    snapshot,
    lineage,
    chain,
    sketch,
    reading,
    is_outcomes,
    named_day,
    order_day,
    run
from snapshots
where
    sketch is not null
    and (snapshot >= $first or snapshot in (select last_of_chain.snapshot from last_of_chain))
order by snapshot;
