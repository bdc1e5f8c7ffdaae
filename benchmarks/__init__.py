"""Side-by-side timings of hoerl and its peers. See README.md in this folder."""
