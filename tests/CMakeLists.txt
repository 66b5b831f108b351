set(SPOOL_TEST_FILTER "." CACHE STRING "Build only the test files whose path matches this regular expression")
find_package(doctest REQUIRED)
if(CMAKE_UNITY_BUILD)
  # Under a new Clang, doctest would name its functions by line, and those of two files would collide.
  target_compile_definitions(doctest::doctest INTERFACE DOCTEST_COUNTER=__COUNTER__)
endif()

file(GLOB support CONFIGURE_DEPENDS support/*.cpp table/table.cpp table/driver.cpp)
file(GLOB_RECURSE tests CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *_test.cpp table/rows/*.cpp)
list(FILTER tests INCLUDE REGEX "${SPOOL_TEST_FILTER}")

add_executable(spool_tests ${support} ${tests})
spool_configure(spool_tests)
# The time goes to the library's kernels, so optimising the tests would only slow the build.
target_compile_options(spool_tests PRIVATE -O0)
target_compile_definitions(spool_tests PRIVATE DOCTEST_CONFIG_SUPER_FAST_ASSERTS)
set_source_files_properties(support/paths.cpp PROPERTIES COMPILE_DEFINITIONS SPOOL_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
set_source_files_properties(support/main.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
set_source_files_properties(support/vector_target.cpp PROPERTIES COMPILE_DEFINITIONS "${SPOOL_HIGHWAY_DEFINITIONS}")
target_link_libraries(spool_tests PRIVATE spool::spool spool::io doctest::doctest hwy::hwy)
set_source_files_properties(support/without_exceptions.cpp PROPERTIES COMPILE_OPTIONS -fno-exceptions)
set_source_files_properties(support/exported.cpp PROPERTIES COMPILE_DEFINITIONS SPOOL_C_COMPILER="${CMAKE_C_COMPILER}")
target_link_libraries(spool_tests PRIVATE ${CMAKE_DL_LIBS})
# For support/system_calls.cpp.
target_link_options(spool_tests PRIVATE
                    LINKER:--wrap=malloc,--wrap=aligned_alloc,--wrap=_Znwm,--wrap=free,--wrap=pthread_mutex_lock)
add_test(NAME spool_tests COMMAND spool_tests)

if(TARGET spool_mpi)
  add_subdirectory(mpi)
endif()
