"""A user's model as something to explain: detectors, classifiers and their acceleration."""
