"""Drafts a commented monitor.toml from a snapshot, and asks whatever the snapshot leaves open."""

from fftree.draft.drafting import write_draft

__all__ = ["write_draft"]
