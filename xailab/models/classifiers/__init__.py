"""Classifiers, their preprocessing and their layers."""
