-- One row per acknowledgement ever given, oldest first.
select
    finding_id,
    acknowledged_by,
    acknowledged_at,
    acknowledged_as,
    until,
    note,
    private_note,
    metric,
    severity,
    lapsed_on
from acknowledgements
order by position;
