gpulaunch_library(base)
target_link_libraries(gpulaunch_base PUBLIC fmt::fmt Threads::Threads)
