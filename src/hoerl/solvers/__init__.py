"""Arrays in, certified path out. One algorithm a file; ``table`` chooses among them."""
