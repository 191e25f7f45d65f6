"""Formulas: text to a tree in `syntax`, on to terms in `algebra`, and to columns in `variables`."""
