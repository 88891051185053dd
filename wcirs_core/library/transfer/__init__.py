"""Copy the rows of one exam between libraries. `wcirs_core.transfer` defines the file."""
