-- Brings back each snapshot that was absorbed on the strength of rows that are now excluded.
with absorbers as (
    select
        absorbed.snapshot,
        snapshots.snapshot as absorber
    from snapshots_absorbed as absorbed
    inner join snapshots
        on absorbed.by_lineage = snapshots.lineage and absorbed.by_sha256 = snapshots.sha256
),

applications as (
    select
        snapshot,
        key,
        bool_and(list_contains($excluded::varchar[], decision)) as is_excluded
    from rows_of($snapshots)
    where
        rejected is null
        and key in (select key from versions where list_contains($excluded::varchar[], decision))
    group by snapshot, key
)

update snapshots_absorbed
set until_change = $change
where until_change is null and snapshot in (
    select absorbers.snapshot
    from applications as earlier
    inner join absorbers on earlier.snapshot = absorbers.snapshot
    inner join applications as later
        on absorbers.absorber = later.snapshot and earlier.key = later.key
    where later.is_excluded and not earlier.is_excluded
);
