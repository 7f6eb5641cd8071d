# What reads the command line and the data needs no XGBoost, and is tested without it.
add_library(xgb_trainer_input STATIC
  cell.cpp csv.cpp data_file.cpp encoding.cpp header.cpp options.cpp shard.cpp table.cpp)
set_property(GLOBAL APPEND PROPERTY GPULAUNCH_LIBRARIES xgb_trainer_input)

find_package(xgboost 3 CONFIG QUIET)
if(NOT xgboost_FOUND)
  message(STATUS "Left out the example xgb_trainer: it needs XGBoost 3 or later")
  return()
endif()

add_executable(xgb_trainer main.cpp xgboost.cpp)
target_link_libraries(xgb_trainer PRIVATE xgb_trainer_input xgboost::xgboost)
# conda-forge's XGBoost needs the newer libstdc++ that lies beside it, and finds it at run time.
target_link_options(xgb_trainer PRIVATE LINKER:--allow-shlib-undefined)
set_target_properties(xgb_trainer PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/examples")
