find_package(CLI11 REQUIRED)

file(GLOB support CONFIGURE_DEPENDS support/*.cpp)
add_library(example_support STATIC ${support})
spool_configure(example_support)
target_link_libraries(example_support PUBLIC spool::spool spool::io PRIVATE CLI11::CLI11)
target_compile_options(example_support PRIVATE -O0)

function(spool_add_example name)
  add_executable(${name} ${ARGN})
  spool_configure(${name})
  target_compile_options(${name} PRIVATE -Wconversion -O1)
  target_link_libraries(${name} PRIVATE spool::spool example_support)
endfunction()

file(GLOB programs CONFIGURE_DEPENDS *.cpp)
if(NOT TARGET spool_mpi)
  list(FILTER programs EXCLUDE REGEX "_mpi\\.cpp$")
endif()
foreach(source ${programs})
  get_filename_component(name ${source} NAME_WE)
  spool_add_example(${name} ${source})
endforeach()
if(TARGET spool_mpi)
  target_link_libraries(fashion_mnist_mpi PRIVATE spool::mpi)
endif()

# It compiles on_device/firmware when it runs, since that needs the model that it exports.
spool_add_example(on_device on_device/main.cpp on_device/emulator.cpp)
target_compile_definitions(on_device PRIVATE FIRMWARE_FOLDER="${CMAKE_CURRENT_SOURCE_DIR}/on_device/firmware"
                                             DEFAULT_OUT_FOLDER="${CMAKE_CURRENT_BINARY_DIR}/on_device_out")
if(SPOOL_CUDA)
  target_link_libraries(fashion_mnist PRIVATE spool::cuda)
endif()
