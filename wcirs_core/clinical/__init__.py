"""Clinical definitions and scores, as pure functions."""
