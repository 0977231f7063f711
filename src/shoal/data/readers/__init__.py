"""One reader for each format, and the downloads."""
