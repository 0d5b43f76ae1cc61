-- One row per snapshot known after a change, and whether it counted then.
select
    * exclude (withdrawn_change, sketch),
    coalesce(withdrawn_change <= $known_at, false) as is_withdrawn,
    snapshot in (select kept.snapshot from kept_at($known_at) as kept) as is_kept,
    snapshot in (select live.snapshot from snapshots_at($known_at) as live) as is_live
from snapshots
where loaded_change <= $known_at
order by snapshot;
