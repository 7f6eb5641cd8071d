gpulaunch_library(cluster COLD DEPENDS system)
target_compile_definitions(gpulaunch_cluster PRIVATE VERSION="${PROJECT_VERSION}")
