"""Read labelled data sets and split them into train, val and test, without torch."""
