"""Google's BodyPix 2.0 in PyTorch, and the body parts of one chosen person."""
