# How the project declares its targets.
include(GNUInstallDirs)

# Adds GCC's and Clang's `flags` to `target`. MSVC gets what it has in their place, which is mostly nothing.
function(spool_compile_flags target scope)
  set(flags ${ARGN})
  if(MSVC)
    list(FILTER flags INCLUDE REGEX "^(-O2|-Wall|-Werror)$")
    list(TRANSFORM flags REPLACE -Wall -W3)
    list(TRANSFORM flags REPLACE -Werror -WX)
    if(CMAKE_CXX_FLAGS_DEBUG MATCHES RTC)
      list(TRANSFORM flags REPLACE -O2 "$<$<NOT:$<CONFIG:Debug>>:-O2>")
    endif()
  endif()
  target_compile_options(${target} ${scope} "$<$<COMPILE_LANGUAGE:C,CXX>:${flags}>")
endfunction()

# Flags and private include paths for all of the project's own code.
function(spool_configure target)
  target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR})
  spool_compile_flags(${target} PRIVATE -Wall -Wextra -Wno-missing-field-initializers)
  if(SPOOL_WERROR)
    spool_compile_flags(${target} PRIVATE -Werror)
  endif()
  if(MSVC)
    # 4068 is about GCC's pragmas, which only unroll loops.
    target_compile_options(${target} PRIVATE "$<$<COMPILE_LANGUAGE:C,CXX>:/utf-8;/bigobj;/wd4068>"
                                             $<$<COMPILE_LANG_AND_ID:CXX,MSVC>:/Zc:preprocessor>)
    target_compile_definitions(${target} PRIVATE _CRT_SECURE_NO_WARNINGS NOMINMAX)
  elseif(MINGW AND CMAKE_CXX_COMPILER_ID STREQUAL GNU)
    # On Windows, GCC spills wide vectors as if the stack were aligned for them.
    target_compile_options(${target} PRIVATE -Wa,-mbig-obj,-muse-unaligned-vector-move)
  endif()
  set_property(GLOBAL APPEND PROPERTY SPOOL_TARGETS ${target})
endfunction()

# A program that takes file names as arguments.
function(spool_add_program target)
  add_executable(${target} ${ARGN})
  spool_configure(${target})
  if(WIN32)
    target_sources(${target} PRIVATE ${PROJECT_SOURCE_DIR}/cmake/utf8.$<IF:$<BOOL:${MSVC}>,manifest,rc>)
  endif()
endfunction()

# Where a program or a shared library lies, to its run path.
set(spool_origin $ORIGIN)
if(APPLE)
  set(spool_origin @loader_path)
endif()

# Flags for code that goes into an installed library.
function(spool_configure_library target)
  spool_configure(${target})
  set_target_properties(${target} PROPERTIES POSITION_INDEPENDENT_CODE ON)
  spool_compile_flags(${target} PRIVATE -Wconversion ${SPOOL_OPTIMIZATION})
  if(CMAKE_EXECUTABLE_FORMAT STREQUAL ELF)
    spool_compile_flags(${target} PRIVATE -ffunction-sections -fno-semantic-interposition)
  endif()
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
  if(WIN32)
    # The libraries share variables of each thread, which a DLL cannot export.
    set(BUILD_SHARED_LIBS OFF)
  endif()
  add_library(${target} ${ARGN})
  add_library(spool::${name} ALIAS ${target})
  spool_configure_library(${target})
  set_target_properties(${target} PROPERTIES
    EXPORT_NAME ${name}
    VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR} INSTALL_RPATH ${spool_origin})
  set_property(GLOBAL PROPERTY SPOOL_DESCRIPTION_${target} "${description}")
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
    set_property(GLOBAL APPEND PROPERTY SPOOL_${kind}_${target} ${needs_${kind}})
  endforeach()
endfunction()
