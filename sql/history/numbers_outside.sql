-- One row per value of the one column in $columns that lies outside a range.
with numbers as (
    select
        columns($columns) as number,
        day
    from versions_at($known_at)
)

select
    number,
    count(*) as cells,
    max(day) as last_day
from numbers
where number < $low or number > $high
group by number
order by number;
