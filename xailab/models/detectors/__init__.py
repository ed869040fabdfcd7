"""One interface over Hugging Face, torchvision and Ultralytics models and plain functions."""
