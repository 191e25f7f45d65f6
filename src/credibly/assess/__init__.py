"""Evidence, held-out scores, comparison and calibration."""
