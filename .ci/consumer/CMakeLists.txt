# A user's project. It fetches Spool from SPOOL_URL, or without one finds it installed.
cmake_minimum_required(VERSION 3.21)
project(consumer LANGUAGES CXX)

if(SPOOL_URL)
  include(FetchContent)
  FetchContent_Declare(spool GIT_REPOSITORY ${SPOOL_URL} GIT_TAG ${SPOOL_COMMIT}
    # Only for ccache's sake: the build folder lies within the clone, so is made after it.
    SOURCE_DIR ${SPOOL_SOURCE_DIR} BINARY_DIR ${SPOOL_BINARY_DIR}
    PATCH_COMMAND ${CMAKE_COMMAND} -E make_directory ${SPOOL_BINARY_DIR})
  FetchContent_MakeAvailable(spool)
else()
  find_package(spool 0.1 REQUIRED COMPONENTS io onnx)
endif()

add_executable(core core.cpp)
target_link_libraries(core PRIVATE spool::spool)
add_executable(files EXCLUDE_FROM_ALL files.cpp)
target_link_libraries(files PRIVATE spool::io)
add_executable(models EXCLUDE_FROM_ALL models.cpp)
target_link_libraries(models PRIVATE spool::onnx)
