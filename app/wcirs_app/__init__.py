"""The window and the command line. Both call wcirs_core for all other logic."""
