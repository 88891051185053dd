"""Run a model on images: model files, inference engines, scans and grouping into findings."""
