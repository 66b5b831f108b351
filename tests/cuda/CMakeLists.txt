# The same tests twice: on the GPU, where all but one skip if there is none, and on the kernels' CPU build.
file(GLOB cuda_tests CONFIGURE_DEPENDS *.cpp)
add_library(cuda_test_cases OBJECT ${cuda_tests})
spool_configure(cuda_test_cases)
target_include_directories(cuda_test_cases PRIVATE ${PROJECT_SOURCE_DIR}/targets/cuda/include)
target_link_libraries(cuda_test_cases PRIVATE test_support)

foreach(backend spool_cuda spool_cuda_on_host)
  if(TARGET ${backend})
    add_executable(${backend}_tests)
    target_link_libraries(${backend}_tests PRIVATE cuda_test_cases test_support ${backend})
    add_test(NAME ${backend}_tests COMMAND ${backend}_tests)
  endif()
endforeach()
