"""The window's state, without Qt. Widgets observe its signals and call its methods."""
