-- One row per row of each snapshot in the list `wanted`, whichever snapshot stored it.
create macro rows_of(wanted) as table
with members as (
    select
        holder.snapshot as holder,
        member.snapshot
    from snapshots as member
    inner join snapshots as holder
        on member.chain = holder.chain and member.snapshot <= holder.snapshot
    where holder.snapshot in (select unnest(wanted::integer[]))
)

select versions.* replace (members.holder as snapshot)
from versions
inner join members on versions.snapshot = members.snapshot
where coalesce(versions.last_snapshot >= members.holder, true);

-- One row per stored row that a live snapshot has. `snapshot` is the newest that does.
create macro live_rows_at(known_at) as table
with live as materialized (select snapshot, chain, reported_on from snapshots_at(known_at)),

chains as (
    select
        chain,
        max(snapshot) as holder,
        arg_max(reported_on, snapshot) as reported_on
    from live
    group by chain
),

-- For the rows that a snapshot stored, and that its chain still has.
stored as (
    select
        snapshots.snapshot,
        snapshots.is_outcomes,
        chains.holder,
        chains.reported_on
    from snapshots
    inner join chains on snapshots.chain = chains.chain and snapshots.snapshot <= chains.holder
),

-- For the rows that ended at a snapshot.
ended as (
    select
        snapshots.snapshot,
        max(live.snapshot) over so_far as holder,
        arg_max(live.reported_on, live.snapshot) over so_far as reported_on
    from snapshots
    left join live on snapshots.snapshot = live.snapshot
    where snapshots.chain in (select later.chain from snapshots as later where chain != snapshot)
    window so_far as (partition by snapshots.chain order by snapshots.snapshot)
)

select
    versions.* replace (coalesce(ended.holder, stored.holder) as snapshot),
    versions.snapshot as first_snapshot,
    stored.is_outcomes,
    coalesce(ended.reported_on, stored.reported_on) as reported_on
from versions
inner join stored on versions.snapshot = stored.snapshot
left join ended on versions.last_snapshot = ended.snapshot
where versions.last_snapshot is null or ended.holder >= versions.snapshot;

-- One row per application: the version that counted after change number known_at.
-- Days can be bounded here, which spares reading the other days' revisions.
create or replace macro versions_at(known_at, from_day := null, to_day := null) as table
with revised as (
    select *
    from revisions
    where
        since_change <= known_at
        and coalesce(until_change > known_at, true)
        and (from_day is null or day between from_day and to_day)
)

select
    live.* exclude (outcome, reported_on, rejected, is_outcomes),
    coalesce(revised.outcome, live.outcome) as outcome,
    coalesce(revised.reported_on, live.reported_on) as reported_on
from live_rows_at(known_at) as live
left join revised on live.row_id = revised.row_id
where
    live.rejected is null
    and (from_day is null or live.day between from_day and to_day)
    and not live.is_outcomes
    and coalesce(revised.is_current, true);
