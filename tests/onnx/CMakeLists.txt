# For .ci/steps/onnx.
foreach(name run_cases tune)
  add_executable(onnx_${name} EXCLUDE_FROM_ALL peers/${name}.cpp)
  spool_configure(onnx_${name})
  spool_compile_flags(onnx_${name} PRIVATE -O0)
  target_link_libraries(onnx_${name} PRIVATE spool::onnx)
endforeach()

add_test(NAME finetune COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/finetune.sh $<TARGET_FILE:finetune>)

if(TARGET spool-firmware)
  add_dependencies(spool_tests spool-firmware)
  set_source_files_properties(firmware_test.cpp TARGET_DIRECTORY spool_tests
                              PROPERTIES COMPILE_DEFINITIONS SPOOL_FIRMWARE="$<TARGET_FILE:spool-firmware>")
endif()
