"""Importing timm imports triton. Once a viewer's OpenGL has loaded Mesa, their two copies of LLVM clash and crash."""

import os
import sys
from contextlib import suppress

if sys.platform == "linux" and "vispy" in sys.modules:
    _flags = sys.getdlopenflags()
    sys.setdlopenflags(_flags | os.RTLD_DEEPBIND)
    try:
        with suppress(ImportError):
            import triton  # noqa: F401
    finally:
        sys.setdlopenflags(_flags)
