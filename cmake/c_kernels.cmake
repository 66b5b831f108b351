# The C kernels of export_c. The library holds their text. They are also compiled, for the warnings and the lint.
file(GLOB c_kernels CONFIGURE_DEPENDS targets/c/kernels/*.c)
file(GLOB c_headers CONFIGURE_DEPENDS targets/c/kernels/*.h targets/formulas/*.h)

set(entries "")
foreach(path ${c_headers} ${c_kernels})
  file(READ ${path} text)
  string(APPEND entries "R\"source(${text})source\",\n")
endforeach()
set(generated ${PROJECT_BINARY_DIR}/generated)
file(WRITE ${generated}/c_sources.new "${entries}")
file(COPY_FILE ${generated}/c_sources.new ${generated}/c_sources.inc ONLY_IF_DIFFERENT)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${c_headers} ${c_kernels})
set_source_files_properties(targets/c/library.cpp PROPERTIES INCLUDE_DIRECTORIES ${generated}
                                                                  SKIP_UNITY_BUILD_INCLUSION ON)

if(PROJECT_IS_TOP_LEVEL)
  add_library(spool_c_kernels OBJECT ${c_kernels})
  spool_configure(spool_c_kernels)
  set_target_properties(spool_c_kernels PROPERTIES C_STANDARD 99 C_EXTENSIONS OFF UNITY_BUILD OFF)
  spool_compile_flags(spool_c_kernels PRIVATE -pedantic -Wconversion -Wdouble-promotion -Wshadow -Wno-unused-function)
endif()
