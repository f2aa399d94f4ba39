"""One reader for each kind of file. Each yields a file's rows as one `Table` or more."""
