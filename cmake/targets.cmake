# How the project declares its targets.
include(GNUInstallDirs)

# Flags and private include paths for all of the project's own code.
function(spool_configure target)
  target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR})
  set(warnings -Wall -Wextra -Wno-missing-field-initializers $<$<BOOL:${SPOOL_WERROR}>:-Werror>)
  target_compile_options(${target} PRIVATE "$<$<COMPILE_LANGUAGE:C,CXX>:${warnings}>")
  set_property(GLOBAL APPEND PROPERTY SPOOL_TARGETS ${target})
endfunction()

# Flags for code that goes into an installed library.
function(spool_configure_library target)
  spool_configure(${target})
  set_target_properties(${target} PROPERTIES POSITION_INDEPENDENT_CODE ON)
  set(options -Wconversion ${SPOOL_OPTIMIZATION} -ffunction-sections -fno-semantic-interposition)
  target_compile_options(${target} PRIVATE "$<$<COMPILE_LANGUAGE:C,CXX>:${options}>")
  if(NOT SPOOL_WERROR AND fmt_VERSION VERSION_LESS 11)
    # Checking the format strings is slow, and is left to the builds that check everything.
    target_compile_definitions(${target} PRIVATE $<$<COMPILE_LANGUAGE:CXX>:FMT_CONSTEVAL=>)
  endif()
  if(NOT PROJECT_IS_TOP_LEVEL AND NOT target STREQUAL spool)
    # Built only if the other project links it, or installs it.
    set_target_properties(${target} PROPERTIES EXCLUDE_FROM_ALL ON)
  endif()
endfunction()

# An installed library. `spool_io` is spool::io to CMake and spool-io to pkg-config.
function(spool_add_library target description)
  string(REGEX REPLACE "^spool_" "" name ${target})
  add_library(${target} ${ARGN})
  add_library(spool::${name} ALIAS ${target})
  spool_configure_library(${target})
  set_target_properties(${target} PROPERTIES
    EXPORT_NAME ${name} SPOOL_DESCRIPTION "${description}"
    VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR} INSTALL_RPATH $ORIGIN)
  set_property(GLOBAL APPEND PROPERTY SPOOL_LIBRARIES ${target})
endfunction()

function(spool_public_headers target folder)
  target_include_directories(${target} PUBLIC $<BUILD_INTERFACE:${folder}>)
  install(DIRECTORY ${folder}/ TYPE INCLUDE)
endfunction()

# What a program needs beside the installed `target`: FIND has the arguments of one find_package for each
# dependency, REQUIRES names pkg-config modules, and LIBS has linker flags for what has no such module.
function(spool_installed_needs target)
  cmake_parse_arguments(PARSE_ARGV 1 needs "" "" "FIND;REQUIRES;LIBS")
  foreach(kind FIND REQUIRES LIBS)
    set_property(TARGET ${target} APPEND PROPERTY SPOOL_${kind} ${needs_${kind}})
  endforeach()
endfunction()
