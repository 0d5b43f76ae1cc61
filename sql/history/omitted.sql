-- One row: the decisions that count although the newest extract of their chain leaves them out.
-- Its first day may be cut short, and a snapshot that lacks half as many rows as it has is a batch
-- of changes, not an extract.
with newest as materialized (
    select * from snapshots_at($known_at)
    where chain != snapshot and not is_pull
    qualify snapshot = max(snapshot) over (partition by chain)
),

by_extract as (
    select count(*) as decisions
    from versions_at($known_at) as standing
    inner join snapshots on standing.first_snapshot = snapshots.snapshot
    inner join newest on snapshots.chain = newest.chain and standing.last_snapshot < newest.snapshot
    semi join snapshot_days as covered
        on newest.snapshot = covered.snapshot and standing.day = covered.day
    where
        standing.last_snapshot is not null
        and standing.day > newest.first_day
        and list_contains($approved || $denied::varchar[], standing.decision)
    group by newest.snapshot, newest.row_count
    having count(*) < newest.row_count / 2
)

select coalesce(sum(decisions), 0)::bigint as decisions from by_extract;
