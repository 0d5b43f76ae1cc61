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
with holders as materialized (
    select
        snapshots.snapshot,
        snapshots.is_outcomes,
        max(live.snapshot) over whole_chain as newest,
        arg_max(live.reported_on, live.snapshot) over whole_chain as newest_report,
        max(live.snapshot) over so_far as newest_so_far,
        arg_max(live.reported_on, live.snapshot) over so_far as report_so_far
    from snapshots
    left join snapshots_at(known_at) as live on snapshots.snapshot = live.snapshot
    window
        whole_chain as (partition by snapshots.chain),
        so_far as (partition by snapshots.chain order by snapshots.snapshot)
)

select
    versions.* replace (coalesce(ended.newest_so_far, stored.newest) as snapshot),
    versions.snapshot as first_snapshot,
    stored.is_outcomes,
    coalesce(ended.report_so_far, stored.newest_report) as reported_on
from versions
inner join (select * from holders where newest >= snapshot) as stored
    on versions.snapshot = stored.snapshot
left join holders as ended on versions.last_snapshot = ended.snapshot
where versions.last_snapshot is null or ended.newest_so_far >= versions.snapshot;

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
