-- 'justified', 'remediating', or empty where the finding has only been seen.
alter table acknowledgements add column acknowledged_as varchar default '';
-- The last day on which it stands.
alter table acknowledgements add column until date;
-- Never published or sent.
alter table acknowledgements add column private_note varchar default '';
