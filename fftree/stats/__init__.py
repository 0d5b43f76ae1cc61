"""Arrays in, arrays out: the statistics that metrics, findings, explanations and drift share."""
