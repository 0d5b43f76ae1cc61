-- One row per pair of snapshots with differing versions of an id that nothing orders.
-- A row id holds the snapshot and the line where the row first came.
select
    snapshot,
    newest.snapshot as other,
    count(distinct application) as applications,
    min(row_id) as row_id,
    arg_min(newest.row_id, row_id) as other_row_id
from claims
where
    claim != newest.claim
    and updated_at = newest.updated_at
    and run = newest.run
    and is_outcomes = newest.is_outcomes
    and coalesce(named_day = newest.named_day, true)
group by all
order by all;
