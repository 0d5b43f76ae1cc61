-- One row per decision that counted before this change or came with it, and does not count now.
-- The change stored the snapshots from $first on, and those in $retired are no longer live.
create or replace temporary table displaced as
with suspects as materialized (
    select (row_id >> 32)::integer as snapshot
    from revisions
    where since_change = $change and not is_current and not is_excluded
    union
    select snapshot
    from snapshots
    where chain in (select chain from snapshots where snapshot in (select unnest($retired::int[])))
),

candidates as (
    select * from versions_at($change - 1)
    where first_snapshot in (select suspects.snapshot from suspects)
    union all by name
    select
        * replace (coalesce(last_snapshot, snapshot) as snapshot),
        snapshot as first_snapshot
    from versions
    where
        snapshot >= $first and rejected is null
        and snapshot in (select suspects.snapshot from suspects)
)

select
    row_id,
    snapshot,
    first_snapshot,
    last_snapshot,
    id is not null as has_id,
    key,
    content,
    day,
    decision,
    hash(*columns($group_columns)) as applicant
from candidates
where
    list_contains($decided::varchar[], decision)
    and row_id not in (
        select standing.row_id from versions_at($change) as standing
        where standing.first_snapshot in (select suspects.snapshot from suspects)
    )
    and row_id not in (select revisions.row_id from revisions where is_excluded);

select count(*) as decisions from displaced;
