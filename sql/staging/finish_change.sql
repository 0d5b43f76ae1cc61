-- Records a change, with the settings by which its versions were resolved.
update monitor set last_change = $change, mode = $mode, exclusions = $exclusions;
