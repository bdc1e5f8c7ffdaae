"""Each kind of function space turns a table into a design, and tunes what is its own."""
