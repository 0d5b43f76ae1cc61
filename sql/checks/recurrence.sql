-- One row per pair of snapshots: the share of the earlier one's distinct rows that are in the later.
with earlier_rows as (
    select distinct
        pairs.later,
        versions.content
    from rows_of($earlier) as versions
    inner join pairs on versions.snapshot = pairs.earlier
    where versions.rejected is distinct from 'excluded'
),

later_rows as (
    select distinct
        snapshot,
        content
    from rows_of($later)
)

select
    earlier_rows.later,
    count(later_rows.content) / count(*) as share
from earlier_rows
left join later_rows
    on earlier_rows.later = later_rows.snapshot and earlier_rows.content = later_rows.content
group by earlier_rows.later;
