"""Pages for reading a study's cases and for coordinating a study."""
