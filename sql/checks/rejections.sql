-- One row per decision and combination of groups among the rows that $snapshot stored.
select
    columns($columns),
    rejected is not null as is_rejected,
    count(*) as applications
from versions
where snapshot = $snapshot and decision is not null
group by all;
