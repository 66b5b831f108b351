# For .ci/steps/cortex_m and .ci/steps/boards, which have the cross compilers and emulators.
add_executable(cortex_m_kernels kernels.cpp)
spool_configure(cortex_m_kernels)
target_link_libraries(cortex_m_kernels PRIVATE emulated_board ${spool_doctest})
target_compile_definitions(cortex_m_kernels PRIVATE DOCTEST_CONFIG_DISABLE)

add_executable(export_for_boards export.cpp)
spool_configure(export_for_boards)
spool_compile_flags(export_for_boards PRIVATE -O0)
target_link_libraries(export_for_boards PRIVATE spool::spool)
