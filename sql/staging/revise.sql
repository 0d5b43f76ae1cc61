-- One row per contested version that is displaced, or whose outcome comes from another row.
create or replace temporary table new_revisions as
-- Of the rows that agree with the newest, the latest stands, since it has the outcome that counts.
-- Where files give the days, the earliest does, so that a repeat moves no application.
with standing as (
    select
        application,
        arg_min(row_id, (if($has_dates, -place, place), row_id))
        filter (where claim = newest.claim) as row_id,
        any_value(newest.day) as day,
        max(place) as place
    from claims
    where topic = 'decision'
    group by application
),

-- A later full extract that covers an application's day without listing it takes it out.
surviving as (
    select standing.row_id
    from standing
    left join covers on standing.day = covers.day
    where coalesce(standing.place >= covers.place, true)
),

outcomes as (
    select
        application,
        any_value(claim) as outcome,
        max(reported_on) as reported_on
    from claims
    where topic = 'outcome' and claim = newest.claim
    group by application
),

judged as (
    select
        claims.row_id,
        claims.key,
        claims.day,
        outcomes.outcome,
        outcomes.reported_on,
        claims.row_id in (select surviving.row_id from surviving) as is_current,
        outcomes.outcome is not null and (
            outcomes.outcome is distinct from claims.outcome
            or outcomes.reported_on is distinct from claims.reported_on
        ) as has_newer_outcome
    from claims
    left join outcomes on claims.application = outcomes.application
    where claims.topic = 'decision'
)

select
    row_id,
    key,
    day,
    is_current,
    if(is_current, outcome, null) as outcome,
    if(is_current, reported_on, null) as reported_on
from judged
where has_newer_outcome or not is_current;

update revisions
set until_change = $change
where
    until_change is null
    and not is_excluded
    and key in (select contested.key from contested)
    and not exists (
        select 1
        from new_revisions
        where
            new_revisions.row_id = revisions.row_id
            and new_revisions.is_current = revisions.is_current
            and new_revisions.outcome is not distinct from revisions.outcome
            and new_revisions.reported_on is not distinct from revisions.reported_on
    );

insert into revisions by name
select
    *,
    $change as since_change
from new_revisions
where row_id not in (
    select revisions.row_id from revisions
    where revisions.until_change is null
);
