"""Work on many pictures."""
