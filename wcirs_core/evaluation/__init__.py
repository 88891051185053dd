"""Measure a model on a labelled data set, without torch."""
