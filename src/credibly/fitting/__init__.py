"""One pipeline from rows to a fit: encode, compile, choose the engine, infer, and check."""
