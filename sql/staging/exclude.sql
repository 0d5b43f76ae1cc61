-- Makes the rows in `unwanted` the stored rows that are excluded from this change on.
update revisions
set until_change = $change
where until_change is null and is_excluded != (row_id in (select unwanted.row_id from unwanted));

insert into revisions by name
select
    row_id,
    key,
    day,
    false as is_current,
    true as is_excluded,
    $change as since_change
from unwanted
where row_id not in (select revisions.row_id from revisions where until_change is null);
