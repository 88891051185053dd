"""The commands and dialogs through which the readers of a unit share an exam."""
