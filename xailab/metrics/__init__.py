"""How good a map is, whoever made it."""
