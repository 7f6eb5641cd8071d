# The commands may use every other folder.
get_property(folders GLOBAL PROPERTY GPULAUNCH_LIBRARIES)
list(TRANSFORM folders REPLACE "^gpulaunch_" "")
gpulaunch_library(cli DEPENDS ${folders})
set_source_files_properties(main.cpp PROPERTIES COMPILE_DEFINITIONS VERSION="${PROJECT_VERSION}")
gpulaunch_program(gpulaunch ${GPULAUNCH_BIN_DIR} main.cpp DEPENDS cli)
