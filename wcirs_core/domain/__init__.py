"""Immutable value types that several packages share. They use no I/O and no torch."""
