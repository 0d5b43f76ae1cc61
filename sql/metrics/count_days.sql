-- One row per day: its decisions, digests of its rows, and any code that no list has.
with by_code as (
    select
        day,
        decision,
        outcome,
        outcome is not null and reported_on - day >= $matures_after_days as is_matured,
        count(*) as applications,
        sum(key) as keys,
        sum(xor(key >> 1, content)) as contents
    from versions_at($known_at, $first, $last)
    where
        not list_contains($excluded::varchar[], decision)
        and (not $has_days or day in (select days.day from days))
        and (not $has_chosen or row_id in (select chosen.row_id from chosen))
    group by all
)

select
    day,
    sum(applications * list_contains($approved::varchar[], decision)::int)::bigint as approved,
    sum(applications * list_contains($denied::varchar[], decision)::int)::bigint as denied,
    sum(applications * list_contains($ignored::varchar[], decision)::int)::bigint as ignored,
    sum(contents)::varchar as digest,
    md5(string_agg(
        concat_ws(' ', decision, outcome, is_matured, keys), ' '
        order by decision, outcome, is_matured
    )) as outcome_digest,
    min(decision) filter (
        where not list_contains($approved || $denied || $ignored::varchar[], decision)
    ) as unlisted_decision,
    min(outcome) filter (where not list_contains($outcomes::varchar[], outcome)) as unlisted_outcome
from by_code
group by day
order by day;
