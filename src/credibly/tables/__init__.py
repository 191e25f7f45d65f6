"""Reading and writing tables, and encoding their columns as numbers."""
