"""Sequential tests, data checks, the ledger of findings and the verdict. No I/O."""
