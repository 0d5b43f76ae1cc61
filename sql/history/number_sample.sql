-- One row per application in a fixed sample of the whole history: those with the lowest keys.
-- Sorting the keys alone is much quicker than sorting whole rows.
with lowest as (
    select row_id
    from versions_at($known_at)
    where key <= $ceiling
    order by key, content
    limit $size
)

select columns($columns)
from versions
where key <= $ceiling and row_id in (select lowest.row_id from lowest);
