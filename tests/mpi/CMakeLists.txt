add_executable(mpi_ranks ranks.cpp ../support/expect.cpp)
add_executable(mpi_job job.cpp)
add_executable(mpi_host host.cpp)
target_link_libraries(mpi_host PRIVATE MPI::MPI_CXX Threads::Threads)
foreach(program mpi_ranks mpi_job mpi_host)
  spool_configure(${program})
  spool_compile_flags(${program} PRIVATE -O0)
  target_link_libraries(${program} PRIVATE spool::mpi spool::io ${spool_doctest})
endforeach()
target_compile_definitions(mpi_ranks PRIVATE DOCTEST_CONFIG_SUPER_FAST_ASSERTS)

if(NOT MPIEXEC_EXECUTABLE)
  return()
endif()
add_test(NAME mpi_without_mpirun COMMAND mpi_ranks)
foreach(ranks 2 3 4)
  add_test(NAME mpi_${ranks}_ranks COMMAND ${MPIEXEC_EXECUTABLE} -n ${ranks} $<TARGET_FILE:mpi_ranks>)
endforeach()
add_test(NAME mpi_endings COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/endings.sh ${MPIEXEC_EXECUTABLE}
                                  $<TARGET_FILE:mpi_job> $<TARGET_FILE:mpi_host>)

# Open MPI stays on this machine, in shared memory and on loopback; runs as root, as in a container; and shares
# few cores among more ranks.
set(environment
  OMPI_MCA_plm=isolated OMPI_MCA_pml=ob1 OMPI_MCA_btl=self,vader OMPI_MCA_osc=sm OMPI_MCA_oob_tcp_if_include=lo
  OMPI_MCA_ess_singleton_isolated=1 OMPI_MCA_btl_vader_single_copy_mechanism=none
  OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
  OMPI_MCA_rmaps_base_oversubscribe=1 OMPI_MCA_mpi_yield_when_idle=1 OMPI_MCA_odls_base_sigkill_timeout=0
  OMP_NUM_THREADS=1)
get_property(tests DIRECTORY PROPERTY TESTS)
set_tests_properties(${tests} PROPERTIES ENVIRONMENT "${environment}" TIMEOUT 120)
