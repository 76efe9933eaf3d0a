"""Reading users' files: one reader, with vendors' layouts described as data."""
