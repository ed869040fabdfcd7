"""The table of body parts, and the segmenters that find them."""
