find_package(GTest)
if(NOT TARGET GTest::gmock_main)
  message(STATUS "Left out the tests: GoogleTest and GoogleMock were not found")
  return()
endif()

# One program per folder of unit/, so that a change relinks and reruns little.
get_property(libraries GLOBAL PROPERTY GPULAUNCH_LIBRARIES)
file(GLOB folders CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}/unit" unit/*)
if(NOT GPULAUNCH_EXAMPLES)
  list(REMOVE_ITEM folders xgb_trainer)
endif()
foreach(folder IN LISTS folders)
  file(GLOB sources CONFIGURE_DEPENDS unit/${folder}/*.cpp)
  add_executable(${folder}_test ${sources})
  target_link_libraries(${folder}_test PRIVATE ${libraries} GTest::gmock_main)
  # The tests themselves gain nothing from the optimiser, which doubles their time to build.
  target_compile_options(${folder}_test PRIVATE -O0)
  add_test(NAME unit.${folder} COMMAND ${folder}_test WORKING_DIRECTORY "${PROJECT_SOURCE_DIR}")
endforeach()

# For scripts/benchmarks/cluster.py.
add_executable(rendezvous benchmarks/rendezvous.cpp)
target_link_libraries(rendezvous PRIVATE gpulaunch_cluster)
# For scripts/benchmarks/hangs.py.
add_executable(merge benchmarks/merge.cpp)
target_link_libraries(merge PRIVATE gpulaunch_diagnose)

include(VendorHeaders)
gpulaunch_hold_to_vendor_headers(driver_test)
