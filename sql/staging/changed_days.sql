-- One row per day whose current versions a change may have altered.
select day
from snapshot_days
where snapshot in (select unnest($changed::integer[]))
union
select day
from revisions
where day is not null and (since_change = $change or until_change = $change);
