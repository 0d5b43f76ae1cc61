-- Records snapshots, the days that they cover and what their columns held.
insert into snapshots by name
select * from new_snapshots;

insert into snapshot_spans by name
select * from new_spans;

insert into snapshot_cells by name
select * from new_cells;
