# gpulaunch_hold_to_vendor_headers(TEST_TARGET)
# For each of nvml.h, cuda.h and nccl.h that is found, defines HAVE_<API>_H and writes
# <api>_symbols.inc, with a line for every entry of runtime/driver's table: none can be forgotten.
function(gpulaunch_hold_to_vendor_headers target)
  set(folder "${CMAKE_CURRENT_BINARY_DIR}/vendor_symbols")
  target_include_directories(${target} PRIVATE "${folder}")
  foreach(api IN ITEMS nvml cuda nccl)
    string(TOUPPER ${api} upper)
    find_path(VENDOR_${upper}_DIR ${api}.h HINTS ENV CUDA_HOME ENV NCCL_HOME PATHS /usr/local/cuda
      PATH_SUFFIXES include targets/${CMAKE_SYSTEM_PROCESSOR}-linux/include targets/sbsa-linux/include)
    # nccl.h includes the toolkit's headers.
    if(NOT VENDOR_${upper}_DIR OR (api STREQUAL nccl AND NOT VENDOR_CUDA_DIR))
      continue()
    endif()
    set(table "${PROJECT_SOURCE_DIR}/runtime/driver/${api}.hpp")
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${table}")
    file(READ "${table}" text)
    string(REGEX MATCHALL "[a-z0-9_]+{[ \n]*library,[ \n]*\"[A-Za-z0-9_]+\"" entries "${text}")
    list(TRANSFORM entries REPLACE "([a-z0-9_]+){[^\"]*\"(.*)\""
      "#undef \\2\nHOLD(${api}, \\1, \\2)\n")
    list(JOIN entries "" lines)
    file(GENERATE OUTPUT "${folder}/${api}_symbols.inc" CONTENT "${lines}")
    target_include_directories(${target} SYSTEM PRIVATE "${VENDOR_${upper}_DIR}")
    target_compile_definitions(${target} PRIVATE HAVE_${upper}_H)
  endforeach()
endfunction()
