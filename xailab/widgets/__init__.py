"""The explorers, in ipywidgets."""
