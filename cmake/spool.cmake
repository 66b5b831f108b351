# The library spool::spool.
find_package(fmt QUIET)
spool_depend_on(fmt FOR spool SYSTEM fmt::fmt FIND fmt REQUIRES fmt INCLUDE include SOURCES src/format.cc INSTALL fmt)
find_package(hwy QUIET)
spool_depend_on(hwy FOR spool SYSTEM hwy::hwy FIND hwy REQUIRES libhwy
                SOURCES hwy/abort.cc hwy/aligned_allocator.cc hwy/per_target.cc hwy/print.cc hwy/targets.cc)
if(hwy_FETCHED)
  # Spool has no SVE kernels, and Clang fails on those of Highway for macOS.
  target_compile_definitions(${spool_hwy} PUBLIC HWY_STATIC_DEFINE PRIVATE HWY_DISABLED_TARGETS=HWY_ALL_SVE)
endif()
find_package(Eigen3 QUIET NO_MODULE)
spool_depend_on(Eigen3 FOR spool SYSTEM Eigen3::Eigen FIND "Eigen3 NO_MODULE" REQUIRES eigen3 INSTALL Eigen)
find_package(Threads REQUIRED)

set(layers core ops autograd compiler targets nn)
list(TRANSFORM layers APPEND /*.cpp OUTPUT_VARIABLE patterns)
file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR} ${patterns})
list(FILTER sources EXCLUDE REGEX "^targets/cuda/")
if(WIN32)
  list(REMOVE_ITEM sources core/src/system_posix.cpp)
  # windows.h takes too many names to share a file.
  set_source_files_properties(core/src/system_windows.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
else()
  list(REMOVE_ITEM sources core/src/system_windows.cpp)
endif()

# spool_common is all but the features that the rest of the library does not call. The demo links it alone, so that a
# newcomer does not wait for those.
set(features targets/c/ "ops/(attention|recurrent)/" "nn/layers/(attention|conv|embedding|norm|pool|recurrent)"
             nn/quantize/ "nn/optim/(average|lbfgs|line_search)" "nn/train/(distributions|fit|loader|replicas)")
list(APPEND features "autograd/src/(anomaly|checkpoint|custom_op|draw|gradcheck|host_call|jacobian)" "nn/optim/(clip|schedules)"
                     "ops/index/(kernels/)?embedding" "ops/shape/(eigen|pad)" compiler/replay/describe
                     "compiler/passes/(frozen_norms|recompute)")
list(APPEND features ops/linalg/ ops/resample/ "nn/layers/(transformer|upsample)")
list(APPEND features "ops/elementwise/(closeness|special)" "ops/index/(scatter|subscripts)" ops/matmul/einsum
                     ops/reduce/prod "ops/shape/(diagonal|rearrange)")
set(common_sources ${sources})
foreach(feature ${features})
  list(FILTER common_sources EXCLUDE REGEX "^${feature}")
endforeach()
set(feature_sources ${sources})
list(REMOVE_ITEM feature_sources ${common_sources})
add_library(spool_common OBJECT ${common_sources})
spool_configure_library(spool_common)
spool_add_library(spool "Automatic differentiation and fast training for small networks"
                  $<TARGET_OBJECTS:spool_common> ${feature_sources})
set(both spool_common spool)

foreach(layer ${layers})
  spool_public_headers(spool ${PROJECT_SOURCE_DIR}/${layer}/include)
  target_include_directories(spool_common PUBLIC ${layer}/include)
endforeach()
foreach(target ${both})
  target_compile_features(${target} PUBLIC cxx_std_20)
  # Contraction is off so that a result does not depend on what the compiler inlined; kernels call MulAdd.
  spool_compile_flags(${target} PRIVATE -ffp-contract=off -fno-math-errno -fopenmp-simd)
  # `omp simd` is only a hint.
  target_compile_options(${target} PRIVATE $<$<CXX_COMPILER_ID:Clang,AppleClang>:-Wno-pass-failed>)
  target_link_libraries(${target} PUBLIC ${spool_fmt} ${spool_Eigen3} PRIVATE ${spool_hwy} Threads::Threads)
endforeach()
spool_installed_needs(spool FIND Threads LIBS -pthread)

include(${CMAKE_CURRENT_LIST_DIR}/vector_targets.cmake)

# Only the files named here see OpenMP and OpenBLAS, so switching either off recompiles nothing else.
set(openmp_sources core/src/parallel.cpp ops/matmul/kernels/gemm_f64.cpp)
set(openblas_sources ops/matmul/kernels/gemm_f64.cpp)
set(optional_libraries)
if(SPOOL_OPENMP)
  find_package(OpenMP QUIET COMPONENTS CXX)
  if(NOT OpenMP_CXX_FOUND)
    message(WARNING "This compiler has no OpenMP, so Spool will use one thread. See docs/reference/build_options.md")
    set(SPOOL_OPENMP OFF)
  endif()
endif()
if(SPOOL_OPENBLAS)
  find_package(PkgConfig QUIET)
  if(PKG_CONFIG_FOUND)
    pkg_check_modules(openblas QUIET IMPORTED_TARGET openblas>=0.3.20)
  endif()
  if(NOT openblas_FOUND)
    message(WARNING "pkg-config finds no OpenBLAS of 0.3.20 or later, so Eigen will compute the f64 products")
    set(SPOOL_OPENBLAS OFF)
  endif()
endif()
if(SPOOL_OPENMP)
  set_property(SOURCE ${openmp_sources} PROPERTY COMPILE_FLAGS ${OpenMP_CXX_FLAGS})
  set_property(SOURCE ${openmp_sources} APPEND PROPERTY INCLUDE_DIRECTORIES ${OpenMP_CXX_INCLUDE_DIRS})
  list(APPEND optional_libraries ${OpenMP_CXX_LIBRARIES})
  spool_installed_needs(spool LIBS ${OpenMP_CXX_LIBRARIES})
endif()
if(SPOOL_OPENBLAS)
  set_property(SOURCE ${openblas_sources} APPEND PROPERTY COMPILE_DEFINITIONS SPOOL_OPENBLAS)
  set_property(SOURCE ${openblas_sources} APPEND PROPERTY INCLUDE_DIRECTORIES ${openblas_INCLUDE_DIRS})
  list(APPEND optional_libraries ${openblas_LINK_LIBRARIES})
  # Not as a module: its flags for static linking ask for a Fortran runtime that few machines have.
  spool_installed_needs(spool LIBS ${openblas_LDFLAGS})
endif()
set_property(SOURCE ${openmp_sources} ${openblas_sources} PROPERTY SKIP_UNITY_BUILD_INCLUSION ON)
# See ops/internal/private_eigen.hpp.
set_property(SOURCE ops/linalg/routines.cpp PROPERTY SKIP_UNITY_BUILD_INCLUSION ON)
foreach(target ${both})
  target_link_libraries(${target} PRIVATE ${optional_libraries})
endforeach()

# Parsing these takes longer than compiling a small kernel. But a launcher such as ccache would then cache nothing.
if(NOT CMAKE_CXX_COMPILER_LAUNCHER)
  target_precompile_headers(spool_common PRIVATE <algorithm> <array> <atomic> <cmath> <functional> <map> <memory>
                            <numeric> <optional> <set> <span> <string> <unordered_map> <vector> <fmt/format.h>)
  if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
    target_precompile_headers(spool_common PRIVATE <immintrin.h>)
  endif()
  target_precompile_headers(spool REUSE_FROM spool_common)
  set_property(SOURCE ${openmp_sources} PROPERTY SKIP_PRECOMPILE_HEADERS ON)
endif()

include(${CMAKE_CURRENT_LIST_DIR}/c_kernels.cmake)
