"""Code behind the Makefile's targets. It is not installed with the package."""
