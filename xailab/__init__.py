"""Which parts of a picture does a model rely on?

Each public name is imported on first use, so `import xailab` is instant.
"""

import lazy_loader

__version__ = "0.1.0"
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
