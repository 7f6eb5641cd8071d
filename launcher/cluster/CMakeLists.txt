gpulaunch_library(cluster DEPENDS base json machine model process store)
target_compile_definitions(gpulaunch_cluster PRIVATE VERSION="${PROJECT_VERSION}")
