add_subdirectory(model)
add_subdirectory(catalog)
add_subdirectory(process)
