"""Reader studies: the protocol, the files that sites exchange, adjudication and analysis."""
