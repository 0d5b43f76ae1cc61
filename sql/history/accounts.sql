-- One row per live snapshot: what became of the rows that no later snapshot repeats.
with revised as (
    select * from revisions
    where since_change <= $known_at and coalesce(until_change > $known_at, true)
),

fates as (
    select
        live.snapshot,
        case
            when
                live.rejected = 'excluded' or revised.is_excluded
                or list_contains($excluded::varchar[], live.decision) then 'excluded'
            when live.rejected is not null then 'rejected'
            when live.is_outcomes then 'updates'
            when not revised.is_current then 'superseded'
            when list_contains($ignored::varchar[], live.decision) then 'ignored'
            when live.day is not null then 'decided'
        end as fate
    from live_rows_at($known_at) as live
    left join revised on live.row_id = revised.row_id
)

select
    snapshot,
    count(*) filter (where fate = 'decided') as decided,
    count(*) filter (where fate = 'ignored') as ignored,
    count(*) filter (where fate = 'excluded') as excluded,
    count(*) filter (where fate = 'rejected') as rejected,
    count(*) filter (where fate = 'updates') as updates
from fates
group by snapshot;
