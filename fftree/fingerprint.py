"""Tells one build of fftree from another, also where both have the same version number."""

import hashlib
from functools import cache
from importlib.resources import files
from pathlib import Path


@cache
def code_digest() -> str:
    """Of the library and its SQL. A checkout and its wheel give the same."""
    package, digest = Path(__file__).parent, hashlib.sha256()
    modules = (each for each in package.rglob("*.py") if each.parent.name not in ("flows", "sql"))
    for file in (*sorted(modules), *sorted(Path(str(files("fftree.sql"))).rglob("*.sql"))):
        digest.update(file.read_bytes())
    return digest.hexdigest()[:16]
