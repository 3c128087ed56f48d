# Toolchain for cross-compiling to 64-bit Arm with Debian's packages. See docs/install.md.
set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR aarch64)
set(CMAKE_C_COMPILER aarch64-linux-gnu-gcc)
set(CMAKE_CROSSCOMPILING_EMULATOR qemu-aarch64) # runs verbena to write the manual pages
set(CPACK_DEBIAN_PACKAGE_ARCHITECTURE arm64)
