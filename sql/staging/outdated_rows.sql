-- One row per live row that was read by another configuration than $reading.
select columns($columns)
from live_rows_at($change)
where
    rejected is null
    and not is_outcomes
    and first_snapshot in (select snapshots.snapshot from snapshots where reading != $reading);
