-- One row per day, decision and combination of the values in $columns.
select
    columns($columns),
    count(*) as applications
from versions_at($known_at, $first, $last)
where
    not list_contains($excluded::varchar[], decision)
    and (not $has_days or day in (select days.day from days))
    and (not $has_chosen or row_id in (select chosen.row_id from chosen))
group by all;
