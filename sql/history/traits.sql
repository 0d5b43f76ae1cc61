-- One row: whether rows have ids and days, and when a pull of schema 1 last confirmed the rows that
-- it did not send.
select
    coalesce(bool_and(has_ids), false) as has_ids,
    coalesce(bool_or(has_days) filter (where last_day is not null), true) as has_days,
    max(reported_on) filter (
        where is_pull and is_complete is null and last_update is not null
    ) as confirmed_on
from snapshots_at($known_at);
