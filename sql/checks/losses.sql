-- One row per displaced decision for which no equal one counts, with the new snapshot to blame.
-- Rows of two readings cannot be compared cell by cell, so there the decision alone must agree.
with earlier as materialized (
    select
        displaced.*,
        snapshots.chain,
        snapshots.reading = $reading as is_comparable,
        hash(if($has_dates, day, null), decision, if(is_comparable, applicant, 0)) as likeness
    from displaced
    inner join snapshots on displaced.snapshot = snapshots.snapshot
),

standing as materialized (
    select
        snapshot,
        first_snapshot,
        key,
        content,
        day,
        decision,
        hash(*columns($group_columns)) as applicant
    from versions_at($change)
    where if(id is null, snapshot, first_snapshot) >= $first or key in (select displaced.key from displaced)
),

-- Without ids, a later snapshot's other rows of the same day, decision and groups stand in.
stand_ins as (
    select
        wanted.snapshot,
        wanted.likeness,
        count(*) as available
    from (
        select
            standing.snapshot,
            standing.first_snapshot,
            snapshots.chain,
            hash(if($has_dates, day, null), decision, unnest([applicant, 0])) as likeness
        from standing
        inner join snapshots on standing.snapshot = snapshots.snapshot
        where standing.snapshot >= $first
    ) as later
    inner join (select distinct snapshot, chain, likeness from earlier where not has_id) as wanted
        on later.likeness = wanted.likeness
    where if(later.chain = wanted.chain, later.first_snapshot, later.snapshot) > wanted.snapshot
    group by all
),

lost as materialized (
    select earlier.*
    from earlier
    anti join standing
        on earlier.key = standing.key and if(
            earlier.is_comparable,
            earlier.content = standing.content,
            earlier.decision = standing.decision
        )
    where earlier.has_id
    union all
    select earlier.*
    from earlier
    left join stand_ins using (snapshot, likeness)
    where not earlier.has_id
    qualify row_number() over (partition by snapshot, likeness) > coalesce(available, 0)
),

new_versions as (
    select
        snapshot,
        key,
        day,
        hash(*columns($group_columns)) as applicant
    from versions
    where
        snapshot >= $first and rejected is null and decision is not null
        and key in (select lost.key from lost where lost.has_id)
),

-- The first new snapshot that replaces the row's own, or covers its day in full, and lacks it.
removers as (
    select
        places.snapshot,
        places.last_snapshot,
        places.day,
        min(later.snapshot) as remover
    from (select distinct snapshot, last_snapshot, day from lost) as places
    inner join snapshots as holder on places.snapshot = holder.snapshot
    inner join (select * from snapshots where snapshot >= $first) as later
        on later.chain != holder.chain or later.snapshot > places.last_snapshot
    left join snapshot_days as covered
        on later.snapshot = covered.snapshot and places.day = covered.day
    where
        (later.lineage = holder.lineage and later.snapshot > holder.snapshot)
        or (later.is_complete and holder.is_pull)
        or (
            $is_full and covered.day is not null
            and (later.order_day, later.run) > (holder.order_day, holder.run)
        )
    group by all
),

-- A rival is a version that was stored before the row. Either a new snapshot has brought it back,
-- or the row came late, and then its own snapshot is to blame.
blamed as (
    select
        lost.row_id,
        lost.is_comparable,
        coalesce(
            successor.snapshot,
            if(rival.snapshot >= $first and rival.snapshot > lost.snapshot, rival.snapshot, null)
        ) as rewriter,
        case
            when rewriter is not null then 'rewritten'
            when removers.remover is not null then 'removed'
            when lost.first_snapshot >= $first and rival.key is not null then 'late'
        end as fate,
        coalesce(rewriter, removers.remover, lost.first_snapshot) as snapshot,
        lost.is_comparable and fate != 'removed'
        and lost.day != coalesce(successor.day, rival.day)
        and lost.applicant != coalesce(successor.applicant, rival.applicant) as is_id_reused
    from lost
    asof left join new_versions as successor
        on lost.key = successor.key and lost.first_snapshot < successor.snapshot
    left join standing as rival
        on lost.has_id and lost.key = rival.key and rival.first_snapshot < lost.first_snapshot
    left join removers
        on lost.snapshot = removers.snapshot and lost.day = removers.day
        and lost.last_snapshot is not distinct from removers.last_snapshot
)

select * from blamed
where fate is not null;
