find_package(nlohmann_json 3 REQUIRED)
find_package(ZLIB REQUIRED)
find_path(CSV_INCLUDE_DIR csv.h REQUIRED)
find_library(CSV_LIBRARY csv REQUIRED)
find_path(UTF8PROC_INCLUDE_DIR utf8proc.h REQUIRED)
find_library(UTF8PROC_LIBRARY utf8proc REQUIRED)

# The demo reads IDX files, and links no more of this library than that takes.
set(idx_sources src/file.cpp src/idx.cpp src/stored_type.cpp)
add_library(spool_idx OBJECT ${idx_sources})
spool_configure_library(spool_idx)
target_include_directories(spool_idx PUBLIC include)
target_link_libraries(spool_idx PRIVATE spool_common ZLIB::ZLIB)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} src/*.cpp)
list(REMOVE_ITEM sources ${idx_sources})
spool_add_library(spool_io "Spool's readers and writers of tensors, data sets and checkpoints"
                  $<TARGET_OBJECTS:spool_idx> ${sources})
spool_public_headers(spool_io ${CMAKE_CURRENT_SOURCE_DIR}/include)
if(NOT CSV_INCLUDE_DIR IN_LIST CMAKE_CXX_IMPLICIT_INCLUDE_DIRECTORIES)
  # Searched last: it may be the system's folder, under a compiler that brings its own C library, as conda's does.
  target_compile_options(spool_io PRIVATE -idirafter${CSV_INCLUDE_DIR})
endif()
cmake_path(GET CSV_LIBRARY PARENT_PATH csv_folder)
if(csv_folder MATCHES "^/usr/lib" AND NOT csv_folder IN_LIST CMAKE_CXX_IMPLICIT_LINK_DIRECTORIES)
  # In a program's run path, the system's folder would hide such a compiler's own libraries.
  set(CMAKE_CXX_IMPLICIT_LINK_DIRECTORIES ${CMAKE_CXX_IMPLICIT_LINK_DIRECTORIES} ${csv_folder} PARENT_SCOPE)
endif()
target_include_directories(spool_io SYSTEM PRIVATE ${UTF8PROC_INCLUDE_DIR})
target_link_libraries(spool_io PUBLIC spool::spool
                               PRIVATE $<BUILD_INTERFACE:nlohmann_json::nlohmann_json> ZLIB::ZLIB ${CSV_LIBRARY}
                                       ${UTF8PROC_LIBRARY})
spool_installed_needs(spool_io FIND ZLIB REQUIRES spool zlib LIBS ${CSV_LIBRARY} ${UTF8PROC_LIBRARY})
find_package(Iconv REQUIRED)
if(NOT Iconv_IS_BUILT_IN)
  target_link_libraries(spool_io PRIVATE ${Iconv_LIBRARIES})
  spool_installed_needs(spool_io LIBS ${Iconv_LIBRARIES})
endif()
