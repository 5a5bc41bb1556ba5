# plumb_embed_page(TARGET) compiles src/report/html/page/ into TARGET, as page_source.h declares it.
# The build runs this file again, as a script, to write that source.

if(NOT CMAKE_SCRIPT_MODE_FILE)
  function(plumb_embed_page target)
    set(folder ${PROJECT_SOURCE_DIR}/src/report/html/page)
    set(output ${PLUMB_GENERATED_DIR}/report/html/page_source.cc)
    file(GLOB files CONFIGURE_DEPENDS ${folder}/*)
    add_custom_command(
      OUTPUT ${output}
      COMMAND ${CMAKE_COMMAND} -DFOLDER=${folder} -DOUTPUT=${output} -P
              ${CMAKE_CURRENT_FUNCTION_LIST_FILE}
      DEPENDS ${files} ${CMAKE_CURRENT_FUNCTION_LIST_FILE}
      COMMENT "Embedding the report's page"
      VERBATIM)
    set_source_files_properties(${output} PROPERTIES COMPILE_OPTIONS -w)
    target_sources(${target} PRIVATE ${output})
  endfunction()
  return()
endif()

# Joins the files of one kind in the order of their names. The hash is for the page's content
# security policy, which lets nothing else run.
function(define_part name extension)
  file(GLOB files ${FOLDER}/*.${extension})
  set(joined "")
  foreach(file IN LISTS files)
    file(READ ${file} text)
    string(APPEND joined "${text}")
  endforeach()
  string(REPLACE "\r" "" joined "${joined}")
  string(SHA256 hash "${joined}")
  string(REGEX REPLACE "(..)" "0x\\1," hash ${hash})
  set(code "${code}const PagePart ${name}{R\"plumb(${joined})plumb\", {${hash}}};\n" PARENT_SCOPE)
endfunction()

set(code "#include \"report/html/page_source.h\"\nnamespace plumb {\n")
define_part(kPageMarkup html)
define_part(kPageStyle css)
define_part(kPageScript js)
file(WRITE ${OUTPUT} "${code}}\n")
