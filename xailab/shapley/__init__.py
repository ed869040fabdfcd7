"""Estimators of Shapley values. Arrays only: no images, no torch."""
