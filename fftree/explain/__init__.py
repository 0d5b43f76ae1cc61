"""Rows in, explanations out: trees, rule changes, causes, proxies, subgroups. No I/O."""
