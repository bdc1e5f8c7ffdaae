"""What every layer stands on: records, the text grammar, compilation, threads and progress."""
