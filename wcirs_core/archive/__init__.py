"""DICOM networking with a hospital's archive. No other package opens a network connection."""
