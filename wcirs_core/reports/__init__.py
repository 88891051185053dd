"""Reports and exports. Every output format renders the same `content.Report`."""
