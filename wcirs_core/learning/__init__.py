"""Measure a model on a site's exams, and fine-tune it on the readers' decisions."""
