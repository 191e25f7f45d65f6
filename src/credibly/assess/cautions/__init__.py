"""Why a linear model's effects may mislead. `checks.py` runs the checks, and each has a file.

A check speaks only if its fault is both beyond chance, and large enough to take a 90% interval's
coverage below about 85%.
"""
