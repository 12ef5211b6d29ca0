"""The report page, and what `info` says of a file."""
