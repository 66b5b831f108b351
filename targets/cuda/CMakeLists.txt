# spool::cuda, and the same kernels built for the CPU, which only the tests link.
set(CMAKE_CUDA_ARCHITECTURES "75;80-real;90" CACHE STRING "The GPUs to build for; others compile their code at start")
enable_language(CUDA)
find_package(CUDAToolkit 12.6 REQUIRED)

file(GLOB kernels CONFIGURE_DEPENDS kernels/*.cu)
file(GLOB shared_sources CONFIGURE_DEPENDS *.cpp)
list(FILTER shared_sources EXCLUDE REGEX "/driver_gpu\\.cpp$")
add_library(spool_cuda_shared OBJECT ${shared_sources})
spool_configure(spool_cuda_shared)
set_target_properties(spool_cuda_shared PROPERTIES POSITION_INDEPENDENT_CODE ON)
target_include_directories(spool_cuda_shared PRIVATE include)
target_compile_options(spool_cuda_shared PRIVATE -Wconversion ${SPOOL_OPTIMIZATION})
target_link_libraries(spool_cuda_shared PRIVATE spool::spool)
set(shared_objects $<TARGET_OBJECTS:spool_cuda_shared>)
# Nothing calls into the library, so the linker must be told to keep what plugs it into the core.
set(keep_registration -Wl,-u,spool_register_cuda)

spool_add_library(spool_cuda "Spool on NVIDIA GPUs" STATIC ${shared_objects} driver_gpu.cpp ${kernels})
spool_public_headers(spool_cuda ${CMAKE_CURRENT_SOURCE_DIR}/include)
set_target_properties(spool_cuda PROPERTIES CUDA_RUNTIME_LIBRARY None)
# fmt 9 turns off constexpr under nvcc, and then does not compile as C++20.
set(nvcc_options -std=c++20 --extended-lambda --expt-relaxed-constexpr -DFMT_CONSTEVAL= -DFMT_USE_CONSTEXPR=1
                 $<$<BOOL:${SPOOL_WERROR}>:-Werror=all-warnings>)
target_compile_options(spool_cuda PRIVATE "$<$<COMPILE_LANGUAGE:CUDA>:${nvcc_options}>")
target_link_libraries(spool_cuda PUBLIC spool::spool PRIVATE CUDA::cudart CUDA::cublas)
target_link_options(spool_cuda INTERFACE ${keep_registration})
spool_installed_needs(spool_cuda FIND CUDAToolkit REQUIRES spool
                      LIBS ${keep_registration} -L${CUDAToolkit_LIBRARY_DIR} -lcublas -lcudart)

find_package(OpenMP COMPONENTS CXX)
if(OpenMP_CXX_FOUND)
  # A file has one language in a build, so the host compiler gets the kernels under other names.
  foreach(kernel ${kernels})
    get_filename_component(name ${kernel} NAME_WE)
    file(CONFIGURE OUTPUT ${name}_on_host.cpp CONTENT "#include \"targets/cuda/kernels/${name}.cu\"\n")
    list(APPEND host_kernels ${CMAKE_CURRENT_BINARY_DIR}/${name}_on_host.cpp)
  endforeach()
  add_library(spool_cuda_on_host STATIC EXCLUDE_FROM_ALL ${shared_objects} ${host_kernels}
                                 ${PROJECT_SOURCE_DIR}/tests/cuda/driver_host.cpp)
  spool_configure(spool_cuda_on_host)
  target_include_directories(spool_cuda_on_host PUBLIC include)
  target_compile_options(spool_cuda_on_host PRIVATE -O0)
  target_link_libraries(spool_cuda_on_host PUBLIC spool::spool PRIVATE OpenMP::OpenMP_CXX)
  target_link_options(spool_cuda_on_host INTERFACE ${keep_registration})
endif()
