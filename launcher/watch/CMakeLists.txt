# The agent's side, which starts gpulaunch-watcher and judges what it reports.
gpulaunch_library(watch DEPENDS driver logs process report supervise)
add_subdirectory(child)
