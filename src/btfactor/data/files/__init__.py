"""Users' files, read into tables."""
