-- One row per claim that a live row makes about a contested application: what was decided, or
-- what the outcome is. `newest` is the claim that counts.
create or replace temporary table claims as
with rivals as (
    select
        versions.row_id,
        versions.snapshot,
        versions.key,
        versions.day,
        versions.content,
        versions.outcome,
        versions.updated_at,
        live.is_outcomes,
        live.named_day,
        live.run,
        live.place,
        live.reported_on,
        coalesce(ltrim(versions.id, '0'), ' ' || versions.row_id) as application
    from live_rows_at($change) as versions
    inner join live on versions.snapshot = live.snapshot
    where
        versions.rejected is null
        and versions.key in (select contested.key from contested)
        and versions.row_id not in (
            select revisions.row_id from revisions where is_excluded and until_change is null
        )
),

stated as (
    select
        * exclude (content),
        'decision' as topic,
        content::varchar as claim
    from rivals
    where not is_outcomes
    union all
    select
        * exclude (content),
        'outcome' as topic,
        outcome as claim
    from rivals
    where outcome is not null
),

-- Times of update order the claims only where every claim has one.
timed as (
    select
        * exclude (updated_at),
        if(bool_and(updated_at is not null) over same_topic, updated_at, 'epoch') as updated_at
    from stated
    window same_topic as (partition by application, topic)
)

select
    *,
    first_value({
        'row_id': row_id, 'snapshot': snapshot, 'claim': claim, 'day': day, 'run': run,
        'updated_at': updated_at, 'named_day': named_day, 'is_outcomes': is_outcomes
    }) over (
        partition by application, topic
        order by updated_at desc, place desc, is_outcomes desc, row_id desc
    ) as newest
from timed;
