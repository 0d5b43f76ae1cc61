-- Stores results in place of the outdated ones in their slots, and of all that other code made.
delete from results
where
    (slot in (select fresh.slot from fresh) and key not in (select wanted.key from wanted))
    or not starts_with(key, $build);

insert into results by name
select * from fresh;
