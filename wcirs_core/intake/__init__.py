"""Import and scan each export that arrives in a watched directory."""
