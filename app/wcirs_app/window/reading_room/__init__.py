"""The reading room: the page on which one exam is read."""
