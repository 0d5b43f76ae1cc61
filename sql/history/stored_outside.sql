-- One row per value of the one column in $columns that any stored row has outside a range.
-- Without the joins of versions_at, DuckDB passes over the blocks that lie within the range.
with numbers as (select columns($columns) as number from versions)

select distinct number
from numbers
where number < $low or number > $high;
