set(SPOOL_TEST_FILTER "." CACHE STRING "Build only the test files whose path matches this regular expression")
find_package(doctest REQUIRED)
if(CMAKE_UNITY_BUILD)
  # Under a new Clang, doctest would name its functions by line, and those of two files would collide.
  target_compile_definitions(doctest::doctest INTERFACE DOCTEST_COUNTER=__COUNTER__)
endif()

file(GLOB support CONFIGURE_DEPENDS support/*.cpp support/references/*.cpp table/table.cpp table/driver.cpp)
file(GLOB rows CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} table/rows/*.cpp)
file(GLOB_RECURSE tests CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *_test.cpp)
list(FILTER rows INCLUDE REGEX "${SPOOL_TEST_FILTER}")
list(FILTER tests INCLUDE REGEX "${SPOOL_TEST_FILTER}")
if(NOT TARGET spool_onnx)
  list(FILTER tests EXCLUDE REGEX "^onnx/")
endif()

# main(), the helpers and the op table, which the tests of the CUDA back end use too.
add_library(test_support OBJECT ${support} ${rows})
spool_configure(test_support)
# The time goes to the library's kernels, so optimising the tests would only slow the build.
target_compile_options(test_support PUBLIC -O0)
target_compile_definitions(test_support PUBLIC DOCTEST_CONFIG_SUPER_FAST_ASSERTS)
set_source_files_properties(support/paths.cpp PROPERTIES COMPILE_DEFINITIONS SPOOL_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
set_source_files_properties(support/main.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
set_source_files_properties(support/vector_target.cpp PROPERTIES COMPILE_DEFINITIONS "${SPOOL_HIGHWAY_DEFINITIONS}")
target_link_libraries(test_support PUBLIC spool::spool spool::io doctest::doctest hwy::hwy)
set_source_files_properties(support/without_exceptions.cpp PROPERTIES COMPILE_OPTIONS -fno-exceptions)
# Exported C runs under the sanitizers that the tests have.
string(REGEX MATCHALL " -f(no-)?sanitize[^ ]*" sanitizers " ${CMAKE_CXX_FLAGS}")
string(JOIN "" sanitizers ${sanitizers})
set_source_files_properties(support/exported.cpp PROPERTIES COMPILE_DEFINITIONS
                            "SPOOL_C_COMPILER=\"${CMAKE_C_COMPILER}\";SPOOL_C_SANITIZERS=\"${sanitizers}\"")
target_link_libraries(test_support PUBLIC ${CMAKE_DL_LIBS})
# For support/system_calls.cpp.
target_link_options(test_support PUBLIC
                    LINKER:--wrap=malloc,--wrap=aligned_alloc,--wrap=_Znwm,--wrap=free,--wrap=pthread_mutex_lock)

add_executable(spool_tests ${tests})
spool_configure(spool_tests)
target_link_libraries(spool_tests PRIVATE test_support)
if(tests MATCHES "(^|;)onnx/")
  target_link_libraries(spool_tests PRIVATE spool::onnx)
endif()
add_test(NAME spool_tests COMMAND spool_tests)
add_test(NAME tabular COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/io/tabular.sh $<TARGET_FILE:tabular>)
add_test(NAME misuse COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/compiler/misuse.sh ${CMAKE_CXX_COMPILER}
                             -I${PROJECT_SOURCE_DIR}/core/include -I${PROJECT_SOURCE_DIR}/compiler/include)
if(SPOOL_OPENMP)
  add_executable(pinned core/pinned.cpp)
  spool_configure(pinned)
  target_link_libraries(pinned PRIVATE spool::spool)
  add_test(NAME pinned COMMAND pinned)
endif()

if(TARGET spool_onnx)
  add_subdirectory(onnx)
endif()
add_subdirectory(boards EXCLUDE_FROM_ALL)
if(TARGET spool_mpi)
  add_subdirectory(mpi)
endif()
if(SPOOL_CUDA)
  add_subdirectory(cuda)
endif()
