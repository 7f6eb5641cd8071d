# What is installed beside the programs.

install(FILES LICENSE README.md CHANGELOG.md DESTINATION share/doc/gpulaunch)
# The pages link to the examples' sources.
install(DIRECTORY docs examples DESTINATION share/doc/gpulaunch PATTERN __pycache__ EXCLUDE)
install(FILES signatures/README.md DESTINATION share/doc/gpulaunch/signatures)

if(GPULAUNCH_BUNDLE)
  install(DIRECTORY "${GPULAUNCH_BUNDLE}/" DESTINATION .)
endif()

if(SKBUILD OR DEFINED ENV{CONDA_BUILD})
  # A rank's Python would leave bytecode here, which no uninstaller knows of. It cannot where a
  # file has the name of its folder.
  file(CONFIGURE OUTPUT no-bytecode CONTENT "This file keeps Python from writing bytecode here.\n")
  install(FILES "${PROJECT_BINARY_DIR}/no-bytecode" RENAME __pycache__
    DESTINATION "${GPULAUNCH_PRIVATE_DIR}/python")
else()
  configure_file(packaging/modulefile.in modulefile @ONLY)
  install(FILES "${PROJECT_BINARY_DIR}/modulefile" RENAME "${PROJECT_VERSION}"
    DESTINATION share/modulefiles/gpulaunch)
endif()
