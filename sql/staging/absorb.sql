-- Lets each later snapshot absorb the earlier one, if it has a version at least as new and as
-- complete of every row, or is a full extract that covers the row's day and leaves it out.
-- Rows without ids are replaced by the day, which the caller has checked.
insert into snapshots_absorbed (snapshot, by_lineage, by_sha256, since_change)
with earlier_rows as (
    select
        pairs.later,
        versions.key,
        versions.day,
        versions.updated_at,
        versions.outcome
    from rows_of($earlier) as versions
    inner join pairs on versions.snapshot = pairs.earlier
    where versions.rejected is null and versions.id is not null
),

later_rows as (
    select
        snapshot,
        key,
        updated_at,
        outcome
    from rows_of($later)
    where rejected is null
),

needed as (
    select distinct earlier_rows.later
    from earlier_rows
    left join later_rows
        on earlier_rows.later = later_rows.snapshot and earlier_rows.key = later_rows.key
    where if(
        later_rows.key is null,
        -- A row that is left out may come back, and then its outcome and its time still count.
        not $is_full or earlier_rows.day is null
        or earlier_rows.updated_at is not null or earlier_rows.outcome is not null,
        coalesce(
            later_rows.updated_at < earlier_rows.updated_at,
            later_rows.updated_at is distinct from earlier_rows.updated_at
        ) or (earlier_rows.outcome is not null and later_rows.outcome is null)
    )
)

select
    pairs.earlier,
    snapshots.lineage,
    snapshots.sha256,
    $change
from snapshots
inner join pairs on snapshots.snapshot = pairs.later
where pairs.later not in (select needed.later from needed);
