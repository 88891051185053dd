"""Editing, previewing and signing a report."""
