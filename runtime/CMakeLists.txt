add_subdirectory(wire)
add_subdirectory(library)

if(NOT GPULAUNCH_LAUNCHER)
  return()
endif()

add_subdirectory(base)
add_subdirectory(json)
add_subdirectory(machine)
add_subdirectory(driver)
add_subdirectory(simulator)
add_subdirectory(verifier)
