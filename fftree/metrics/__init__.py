"""The registry of metrics, and their tables by period, group and segment. No I/O."""
