-- One row per snapshot and unbroken run of days that it covers.
create table snapshot_spans as
select
    snapshot,
    min(day) as first_day,
    max(day) as last_day
from (
    select
        *,
        day - (row_number() over (partition by snapshot order by day))::integer as run_of_days
    from snapshot_days
)
group by snapshot, run_of_days;

drop table snapshot_days;

-- One row per snapshot and day that it covers.
create view snapshot_days as
select
    snapshot,
    first_day + unnest(range(last_day - first_day + 1))::integer as day
from snapshot_spans;
