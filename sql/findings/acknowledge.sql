-- Acknowledges a finding at its present severity.
insert into acknowledgements by name
select
    findings.id as finding_id,
    findings.severity_metric as metric,
    findings.severity,
    $acknowledged_by as acknowledged_by,
    $acknowledged_at as acknowledged_at,
    $acknowledged_as as acknowledged_as,
    $until::date as until,
    $note as note,
    $private_note as private_note,
    (select coalesce(max(earlier.position), 0) + 1 from acknowledgements as earlier) as position
from findings
where findings.id = $finding_id;
