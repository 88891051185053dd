"""Train a second stage for a finished first stage, and add it to the model."""
