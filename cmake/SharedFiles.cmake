# What is installed in share/ beside the program: the runner, to copy to a board, and the shells'
# completion scripts.

if(SKBUILD)
  set(share ${SKBUILD_DATA_DIR}/share)
  set(component wheel)
else()
  set(share ${CMAKE_INSTALL_DATADIR})
  set(component program)
endif()

install(FILES python/runners/run_model.py DESTINATION ${share}/plumb COMPONENT ${component})

function(plumb_install_completion shell folder name)
  set(script ${PROJECT_BINARY_DIR}/completion.${shell})
  add_custom_command(TARGET plumb POST_BUILD COMMAND plumb completion ${shell} > ${script}
                     BYPRODUCTS ${script} VERBATIM)
  install(FILES ${script} DESTINATION ${share}/${folder} RENAME ${name} COMPONENT ${component})
endfunction()

# The program itself prints them, so it must be able to run here.
if(NOT CMAKE_CROSSCOMPILING)
  plumb_install_completion(bash bash-completion/completions plumb)
  plumb_install_completion(zsh zsh/site-functions _plumb)
  plumb_install_completion(fish fish/vendor_completions.d plumb.fish)
endif()
