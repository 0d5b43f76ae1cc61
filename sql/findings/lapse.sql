-- Ends a finding's newest acknowledgement.
update acknowledgements set lapsed_on = $lapsed_on
where position = (
    select max(given.position) from acknowledgements as given
    where given.finding_id = $finding_id
);
