"""Held-out fitting: folds, models, their calibration, and the solver that makes their outputs fair."""
