# The standard library alone: these objects are part of the library that users' programs link.
add_library(gpulaunch_wire OBJECT message.cpp store_protocol.cpp)
target_include_directories(gpulaunch_wire PUBLIC "${PROJECT_SOURCE_DIR}")
