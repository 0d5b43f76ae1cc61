-- Schema 1 stored each snapshot whole, and did not note when a future row would be due.
update snapshots set chain = snapshot;

update snapshots
set
    sketch = stored.sketch,
    due_on = if(stored.has_dates_out_of_range, loaded_on, null)
from (
    select
        snapshot,
        min(key, 64) filter (where rejected is null) as sketch,
        bool_or(rejected = 'date_range') as has_dates_out_of_range
    from versions
    group by snapshot
) as stored
where snapshots.snapshot = stored.snapshot;

-- Impossible ages now count as Unknown, so the next load counts every day again.
update monitor set counting_rules = null;
