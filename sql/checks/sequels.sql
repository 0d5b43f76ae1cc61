-- One row per snapshot that starts after the earlier one's last day and shares no id with it.
select pairs.later
from pairs
inner join snapshots as earlier on pairs.earlier = earlier.snapshot
inner join snapshots as later on pairs.later = later.snapshot
where later.first_day > earlier.last_day and not exists (
    select 1
    from rows_of($earlier) as old_rows
    inner join rows_of($later) as new_rows on old_rows.id = new_rows.id
    where old_rows.snapshot = pairs.earlier and new_rows.snapshot = pairs.later
);
