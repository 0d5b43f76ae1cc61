-- One row per application of some days that is there after only one of two changes, as it then was.
-- A correction has two rows. `surplus` is positive for the later change and negative for the earlier.
with sides as (
    select 1 as side, * from versions_at($later, $first, $last)
    union all
    select -1 as side, * from versions_at($earlier, $first, $last)
),

applications as (
    select
        side,
        columns($columns),
        hash(id, day, decision, *columns('^(number|text):')) as cells,
        if(reported_on - day >= $matures_after_days, outcome, null) as outcome,
        reported_on
    from sides
    where not list_contains($excluded::varchar[], decision) and day in (select days.day from days)
),

unmatched as (
    select
        * exclude (side, reported_on),
        max(reported_on) as reported_on,
        sum(side)::double as surplus
    from applications
    group by all
    having surplus != 0
)

select
    *,
    -- The rows of an application cancel out here if only its outcome has changed.
    avg(surplus) over (partition by cells) as decision_surplus
from unmatched;
