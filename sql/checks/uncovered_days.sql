-- One row per snapshot that leaves out a day that an earlier one covers.
select distinct pairs.later
from snapshot_spans as earlier
inner join pairs on earlier.snapshot = pairs.earlier
anti join snapshot_spans as later
    on pairs.later = later.snapshot
    and later.first_day <= earlier.first_day and earlier.last_day <= later.last_day;
