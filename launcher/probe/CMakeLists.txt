# The launcher's side, which starts gpulaunch-probe and reads its messages.
gpulaunch_library(probe DEPENDS model process)
add_subdirectory(child)
