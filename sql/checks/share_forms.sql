-- One row per column whose shares are written both with a % sign and as fractions.
select
    column_key,
    list(snapshot) filter (where kind = 'percent') as with_sign,
    list(snapshot) filter (where kind = 'fraction') as as_fraction
from snapshot_cells
where
    kind in ('percent', 'fraction')
    and snapshot in (select live.snapshot from snapshots_at($change) as live)
group by column_key
having count(distinct kind) > 1;
