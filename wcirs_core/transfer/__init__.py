"""Move an exam, with its scan, reads, reports and audit trail, between libraries as one file."""
