# gpulaunch-probe: everything that can hang, and hwloc, stays out of the launcher's own process.
gpulaunch_library(probe_child DEPENDS observe driver PRIVATE "${HWLOC_LIBRARY}" ${CMAKE_DL_LIBS})
target_include_directories(gpulaunch_probe_child SYSTEM PRIVATE "${HWLOC_INCLUDE_DIR}")
gpulaunch_program(gpulaunch-probe "${GPULAUNCH_PRIVATE_DIR}" main.cpp DEPENDS probe_child)

if(GPULAUNCH_SELF_CONTAINED)
  # DT_RPATH, not DT_RUNPATH: an older hwloc that a module put on LD_LIBRARY_PATH must not win.
  set_target_properties(gpulaunch-probe PROPERTIES INSTALL_RPATH "$ORIGIN/lib")
  target_link_options(gpulaunch-probe PRIVATE LINKER:--disable-new-dtags)
endif()
