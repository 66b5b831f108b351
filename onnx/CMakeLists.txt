# Of ONNX's libraries only the messages are used, so its age does not limit the opsets.
find_package(Protobuf QUIET)
find_path(ONNX_INCLUDE_DIR onnx/onnx-ml.pb.h)
find_library(ONNX_PROTO_LIBRARY onnx_proto)
if(NOT (Protobuf_FOUND AND ONNX_INCLUDE_DIR AND ONNX_PROTO_LIBRARY))
  return()
endif()
# A compiler that brings its own C library, as conda's and cross compilers do, cannot use the system's packages.
if(ONNX_INCLUDE_DIR STREQUAL /usr/include AND NOT /usr/include IN_LIST CMAKE_CXX_IMPLICIT_INCLUDE_DIRECTORIES)
  return()
endif()

file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.cpp)
spool_add_library(spool_onnx "Spool's import, training and export of ONNX models" ${sources})
spool_public_headers(spool_onnx ${CMAKE_CURRENT_SOURCE_DIR}/include)
target_include_directories(spool_onnx SYSTEM PRIVATE ${ONNX_INCLUDE_DIR})
target_compile_definitions(spool_onnx PRIVATE ONNX_ML=1 ONNX_NAMESPACE=onnx)
# This code only calls ops, so optimising it further would slow the build and gain nothing.
target_compile_options(spool_onnx PRIVATE -O1)
target_link_libraries(spool_onnx PUBLIC spool::io PRIVATE ${ONNX_PROTO_LIBRARY} protobuf::libprotobuf)
spool_installed_needs(spool_onnx FIND ZLIB Protobuf REQUIRES spool-io protobuf LIBS ${ONNX_PROTO_LIBRARY})
