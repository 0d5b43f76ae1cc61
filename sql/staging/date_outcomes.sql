-- A file of outcomes was written no earlier than the newest decision that it names.
update snapshots
set reported_on = greatest(snapshots.reported_on, named.last_day)
from (
    select
        reports.snapshot,
        max(decided.day) as last_day
    from live_rows_at($change) as decided
    inner join versions as reports on reports.key = decided.key
    where reports.snapshot in (select unnest($snapshots::integer[]))
    group by reports.snapshot
) as named
where snapshots.snapshot = named.snapshot;
