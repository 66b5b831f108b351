find_package(nlohmann_json 3 REQUIRED)
find_package(ZLIB REQUIRED)
find_path(CSV_INCLUDE_DIR csv.h REQUIRED)
find_library(CSV_LIBRARY csv PATH_SUFFIXES ${CMAKE_SYSTEM_PROCESSOR}-linux-gnu REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS src/*.cpp)
spool_add_library(spool_io "Spool's readers and writers of tensors, data sets and checkpoints" ${sources})
spool_public_headers(spool_io ${CMAKE_CURRENT_SOURCE_DIR}/include)
if(NOT CSV_INCLUDE_DIR IN_LIST CMAKE_CXX_IMPLICIT_INCLUDE_DIRECTORIES)
  # Searched last: it may be the system's folder, under a compiler that brings its own C library, as conda's does.
  target_compile_options(spool_io PRIVATE -idirafter${CSV_INCLUDE_DIR})
endif()
target_link_libraries(spool_io PUBLIC spool::spool
                               PRIVATE $<BUILD_INTERFACE:nlohmann_json::nlohmann_json> ZLIB::ZLIB ${CSV_LIBRARY})
spool_installed_needs(spool_io FIND ZLIB REQUIRES spool zlib LIBS ${CSV_LIBRARY})
