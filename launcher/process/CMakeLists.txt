find_path(ASIO_INCLUDE_DIR asio/io_context.hpp REQUIRED)

gpulaunch_library(process DEPENDS base)
target_include_directories(gpulaunch_process SYSTEM PRIVATE "${ASIO_INCLUDE_DIR}")
target_compile_definitions(gpulaunch_process PRIVATE PRIVATE_DIR="${GPULAUNCH_PRIVATE_DIR}")
