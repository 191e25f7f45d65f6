"""Arrays and a model in, a posterior out. One algorithm a file."""
