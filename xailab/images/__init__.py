"""Pictures, boxes, regions, fills and masking. Imports nothing else of xailab."""
