# Cross-compiles for 64-bit Arm, with the libraries of tools/fetch_aarch64.sh, and runs on qemu-user.
set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR aarch64)
set(CMAKE_CXX_COMPILER aarch64-linux-gnu-g++)
cmake_path(SET libraries NORMALIZE ${CMAKE_CURRENT_LIST_DIR}/../.venv/aarch64/root)
set(CMAKE_PREFIX_PATH ${libraries}/usr)
set(CMAKE_CROSSCOMPILING_EMULATOR qemu-aarch64 -L ${libraries})
