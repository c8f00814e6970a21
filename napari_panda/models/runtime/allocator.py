"""Tuning glibc's allocator for networks on a CPU. It affects the whole process, so only our own processes do it."""

import ctypes
import platform

M_TRIM_THRESHOLD, M_MMAP_MAX, M_ARENA_MAX = -1, -4, -8
KEPT_BYTES = 2**30


def keep_freed_memory() -> None:
    """By default each large activation is mapped afresh, and page faults then take longer than the arithmetic."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL("libc.so.6")
        libc.mallopt(M_MMAP_MAX, 0)
        libc.mallopt(M_TRIM_THRESHOLD, KEPT_BYTES)
        # Each arena keeps the most that it ever held, and each slide's new threads would move on to other arenas.
        libc.mallopt(M_ARENA_MAX, 1)
