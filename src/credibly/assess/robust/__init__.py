"""Work out a fit's `Correction` from its rows: their scores, any dependence, and the sandwich."""
