-- Sets the fields that are given, and leaves the rest. Migrations run it on every schema.
update monitor set
    schema_version = coalesce($schema_version, schema_version),
    last_change = coalesce($last_change, last_change),
    counting_rules = coalesce($counting_rules, counting_rules);
