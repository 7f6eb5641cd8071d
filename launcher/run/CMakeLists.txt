gpulaunch_library(run COLD DEPENDS system cluster driver)
add_subdirectory(watch/child)

file(GLOB python_files CONFIGURE_DEPENDS python/site/*.py)
foreach(path IN LISTS python_files)
  get_filename_component(name "${path}" NAME)
  configure_file("${path}" "${PROJECT_BINARY_DIR}/${GPULAUNCH_PRIVATE_DIR}/python/${name}" COPYONLY)
endforeach()
install(FILES ${python_files} DESTINATION "${GPULAUNCH_PRIVATE_DIR}/python")
