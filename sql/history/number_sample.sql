-- One row per application in a fixed sample of the whole history.
select columns($columns)
from versions_at($known_at)
order by key, content
limit $size;
