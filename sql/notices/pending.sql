-- One row per notice that a destination has yet to accept, of failures or of findings, oldest first.
select
    subject,
    state,
    message
from notices
where
    destination = $destination
    and delivered_at is null
    and (subject = 'failure') = $failures
    and message <> ''
order by position;
