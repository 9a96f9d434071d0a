"""The read-only web console: `sources` read, `views` make the data of each page, and `app` serves it."""
