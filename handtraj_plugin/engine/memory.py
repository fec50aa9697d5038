"""The C library's allocator, which decides how much of a CPU step goes into page faults."""

import ctypes
import platform

_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4


def keep_freed_memory() -> None:
    """Have glibc reuse freed tensors' memory, where it would hand it to the kernel and fault it in again.

    This changes the whole process, so only the command line calls it. A program of your own may too.
    """
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)
        mallopt(_M_MMAP_MAX, 0)
