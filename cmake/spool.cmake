# The library spool::spool.
find_package(fmt REQUIRED)
find_package(hwy REQUIRED)
find_package(Eigen3 REQUIRED NO_MODULE)
find_package(Threads REQUIRED)

spool_add_library(spool "Automatic differentiation and fast training for small networks")
foreach(layer core ops autograd compiler targets nn)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${layer}/*.cpp)
  list(FILTER sources EXCLUDE REGEX "/targets/cuda/[^/]*$")
  target_sources(spool PRIVATE ${sources})
  spool_public_headers(spool ${PROJECT_SOURCE_DIR}/${layer}/include)
endforeach()
target_compile_features(spool PUBLIC cxx_std_20)
# Contraction is off so that a result does not depend on what the compiler inlined; kernels call MulAdd.
target_compile_options(spool PRIVATE "$<$<COMPILE_LANGUAGE:C,CXX>:-ffp-contract=off;-fno-math-errno;-fopenmp-simd>")
# `omp simd` is only a hint.
target_compile_options(spool PRIVATE $<$<COMPILE_LANG_AND_ID:CXX,Clang,AppleClang>:-Wno-pass-failed>)
target_link_libraries(spool PUBLIC fmt::fmt Eigen3::Eigen PRIVATE hwy::hwy Threads::Threads)
spool_installed_needs(spool FIND fmt hwy "Eigen3 NO_MODULE" Threads REQUIRES fmt libhwy eigen3 LIBS -pthread)

# Any code that asks Highway for its targets needs these, to see the same ones as the library.
set(vector_targets ${SPOOL_VECTOR_TARGETS} EMU128 SCALAR)
if(NEON IN_LIST vector_targets AND hwy_VERSION VERSION_GREATER_EQUAL 1.0.5)
  # No kernel uses AES, which a Raspberry Pi 4 lacks, and which these versions' plain NEON target checks for.
  list(TRANSFORM vector_targets REPLACE "^NEON$" NEON_WITHOUT_AES)
endif()
if(hwy_VERSION VERSION_GREATER_EQUAL 1.0.5)
  # Every x86-64 has it, so it takes the place of the portable target, where newer versions have x / 0 give 0.
  list(APPEND vector_targets SSE2)
endif()
list(TRANSFORM vector_targets PREPEND HWY_)
list(JOIN vector_targets "|" vector_targets)
set(SPOOL_HIGHWAY_DEFINITIONS HWY_BROKEN_EMU128=0 "HWY_DISABLED_TARGETS=~(${vector_targets})")
target_compile_definitions(spool PRIVATE ${SPOOL_HIGHWAY_DEFINITIONS})

# Only the files named here see OpenMP and OpenBLAS, so switching either off recompiles nothing else.
set(openmp_sources core/src/parallel.cpp ops/matmul/kernels/gemm_f64.cpp)
set(openblas_sources ops/matmul/kernels/gemm_f64.cpp)
if(SPOOL_OPENMP)
  find_package(OpenMP REQUIRED COMPONENTS CXX)
  set_property(SOURCE ${openmp_sources} PROPERTY COMPILE_FLAGS ${OpenMP_CXX_FLAGS})
  set_property(SOURCE ${openmp_sources} APPEND PROPERTY INCLUDE_DIRECTORIES ${OpenMP_CXX_INCLUDE_DIRS})
  target_link_libraries(spool PRIVATE ${OpenMP_CXX_LIBRARIES})
  spool_installed_needs(spool LIBS ${OpenMP_CXX_LIBRARIES})
endif()
if(SPOOL_OPENBLAS)
  find_package(PkgConfig REQUIRED)
  pkg_check_modules(openblas REQUIRED IMPORTED_TARGET openblas)
  set_property(SOURCE ${openblas_sources} APPEND PROPERTY COMPILE_DEFINITIONS SPOOL_OPENBLAS)
  set_property(SOURCE ${openblas_sources} APPEND PROPERTY INCLUDE_DIRECTORIES ${openblas_INCLUDE_DIRS})
  target_link_libraries(spool PRIVATE ${openblas_LINK_LIBRARIES})
  # Not as a module: its flags for static linking ask for a Fortran runtime that few machines have.
  spool_installed_needs(spool LIBS ${openblas_LDFLAGS})
endif()
set_property(SOURCE ${openmp_sources} ${openblas_sources} PROPERTY SKIP_UNITY_BUILD_INCLUSION ON)

include(${CMAKE_CURRENT_LIST_DIR}/c_kernels.cmake)
