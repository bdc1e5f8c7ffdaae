"""Tables in, model files in and out."""
