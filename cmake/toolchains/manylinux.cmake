# For any Linux with glibc 2.28 or later: conda-forge's GCC and sysroot, which `make wheel` installs.
# The C++ library is linked in, since an old system's is too old.
set(prefix ${CMAKE_CURRENT_LIST_DIR}/../../.tools/manylinux)
cmake_path(NORMAL_PATH prefix)
set(triple ${CMAKE_HOST_SYSTEM_PROCESSOR}-conda-linux-gnu)
set(CMAKE_C_COMPILER ${prefix}/bin/${triple}-gcc)
set(CMAKE_CXX_COMPILER ${prefix}/bin/${triple}-g++)
set(CMAKE_SYSROOT ${prefix}/${triple}/sysroot)
# The host's archives serve: linking against the sysroot shows that they need nothing newer.
set(CMAKE_LIBRARY_ARCHITECTURE ${CMAKE_HOST_SYSTEM_PROCESSOR}-linux-gnu)
list(APPEND CMAKE_LIBRARY_PATH /usr/lib/${CMAKE_LIBRARY_ARCHITECTURE})
foreach(kind IN ITEMS EXE SHARED MODULE)
  set(CMAKE_${kind}_LINKER_FLAGS_INIT "-static-libstdc++ -static-libgcc")
endforeach()
