"""Train a model file from labelled frames, without Qt, a library or video decoding."""
