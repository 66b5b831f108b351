find_package(nlohmann_json 3 REQUIRED)
find_package(ZLIB REQUIRED)
find_path(CSV_INCLUDE_DIR csv.h REQUIRED)
find_library(CSV_LIBRARY csv REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS src/*.cpp)
add_library(spool_io ${sources})
add_library(spool::io ALIAS spool_io)
spool_configure(spool_io)
set_target_properties(spool_io PROPERTIES EXPORT_NAME io POSITION_INDEPENDENT_CODE ON)
target_compile_options(spool_io PRIVATE -Wconversion -O2 -ffunction-sections -fno-semantic-interposition)
target_include_directories(spool_io PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>
                                    PRIVATE ${CSV_INCLUDE_DIR})
target_link_libraries(spool_io PUBLIC spool::spool
                               PRIVATE $<BUILD_INTERFACE:nlohmann_json::nlohmann_json> ZLIB::ZLIB ${CSV_LIBRARY})
