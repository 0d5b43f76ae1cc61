-- One row: how many applications of some days were added, removed or changed between two changes.
with earlier as materialized (
    select key, content, outcome from versions_at($earlier, $from_day::date, $to_day::date)
    where decision not in (select unnest($excluded::varchar[]))
),

later as materialized (
    select key, content, outcome from versions_at($later, $from_day::date, $to_day::date)
    where decision not in (select unnest($excluded::varchar[]))
)

-- A correction is on both sides, and is one application.
select greatest(
    (select count(*) from (from later except all from earlier)),
    (select count(*) from (from earlier except all from later))
) as applications;
