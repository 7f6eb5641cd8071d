gpulaunch_library(base)
target_link_libraries(gpulaunch_base PUBLIC ${GPULAUNCH_FMT} Threads::Threads)
# Newer versions of fmt declare fmt::format in core.h only when asked to.
target_compile_definitions(gpulaunch_base PUBLIC FMT_DEPRECATED_HEAVY_CORE)
