gpulaunch_library(system DEPENDS model runtime)
target_include_directories(gpulaunch_system SYSTEM PRIVATE "${ASIO_INCLUDE_DIR}")
target_compile_definitions(gpulaunch_system PRIVATE PRIVATE_DIR="${GPULAUNCH_PRIVATE_DIR}")
