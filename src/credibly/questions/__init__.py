"""What users ask of a fitted model: the effect of a column, and the reasons for a prediction."""
