-- One row per rejected row of the live snapshots.
select columns($columns)
from live_rows_at($known_at)
where rejected != 'excluded' and not list_contains($excluded::varchar[], coalesce(decision, ' '));
