gpulaunch_library(cli COLD DEPENDS commands PRIVATE CLI11::CLI11)
set_source_files_properties(main.cpp PROPERTIES COMPILE_DEFINITIONS VERSION="${PROJECT_VERSION}")
gpulaunch_program(gpulaunch ${GPULAUNCH_BIN_DIR} main.cpp DEPENDS cli)
gpulaunch_link_cxx_statically(gpulaunch)
gpulaunch_embed(gpulaunch_cli shell/completion.bash shell/completion.zsh)

# install_output(FOLDER FILE ARGUMENTS...)
# Keeps what gpulaunch prints for ARGUMENTS, in the build tree and the install prefix alike.
function(install_output folder file)
  set(path "${PROJECT_BINARY_DIR}/${folder}/${file}")
  add_custom_command(TARGET gpulaunch POST_BUILD BYPRODUCTS "${path}" VERBATIM
    COMMAND "${CMAKE_COMMAND}" -E make_directory "${PROJECT_BINARY_DIR}/${folder}"
    COMMAND gpulaunch ${ARGN} > "${path}")
  install(FILES "${path}" DESTINATION "${folder}")
endfunction()

install_output(share/man/man1 gpulaunch.1 --man)
install_output(share/bash-completion/completions gpulaunch --completion bash)
install_output(share/zsh/site-functions _gpulaunch --completion zsh)
