"""Decode files into numbered capsule images: formats, views, repeated frames and corruption."""
