"""Shapley-CAM, its metrics and fine-tuning, for image classifiers."""
