-- Records that a destination accepted all that was pending, of failures or of findings.
update notices
set delivered_at = now()
where destination = $destination and delivered_at is null and (subject = 'failure') = $failures;
