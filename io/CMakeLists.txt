find_package(nlohmann_json 3 REQUIRED)
find_package(ZLIB REQUIRED)
find_path(CSV_INCLUDE_DIR csv.h REQUIRED)
find_library(CSV_LIBRARY csv REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS src/*.cpp)
spool_add_library(spool_io "Spool's readers and writers of tensors, data sets and checkpoints" ${sources})
spool_public_headers(spool_io ${CMAKE_CURRENT_SOURCE_DIR}/include)
target_include_directories(spool_io PRIVATE ${CSV_INCLUDE_DIR})
target_link_libraries(spool_io PUBLIC spool::spool
                               PRIVATE $<BUILD_INTERFACE:nlohmann_json::nlohmann_json> ZLIB::ZLIB ${CSV_LIBRARY})
spool_installed_needs(spool_io FIND ZLIB REQUIRES spool zlib LIBS ${CSV_LIBRARY})
