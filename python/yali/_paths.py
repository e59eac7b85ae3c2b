"""Where the package keeps the files that a C, C++ or CUDA program needs to build against it."""

from ._library import PREFIX


def get_include() -> str:
    """Returns the folder to give a compiler with `-I`, so that it finds `<yali/yali.h>` and the other headers."""
    return str(PREFIX / "include")


def get_library_dir() -> str:
    """Returns the folder to give a linker with `-L` and `-rpath`, for `-lyali`. It also holds `pkgconfig/yali.pc`."""
    return str(PREFIX / "lib")


def get_cmake_dir() -> str:
    """Returns the folder to give CMake as `Yali_DIR`, for `find_package(Yali)`."""
    return str(PREFIX / "lib" / "cmake" / "Yali")
