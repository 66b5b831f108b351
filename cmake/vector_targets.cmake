# The instruction sets that the vector kernels are compiled for.
set(vector_targets ${SPOOL_VECTOR_TARGETS})
if(SPOOL_NATIVE AND NOT CMAKE_CROSSCOMPILING)
  if(NOT SPOOL_PROCESSOR_TARGETS)
    set(probe LINK_LIBRARIES hwy::hwy)
    if(hwy_FETCHED)
      set(probe COMPILE_DEFINITIONS -DHWY_STATIC_DEFINE -DSPOOL_WITH_SOURCES
                CMAKE_FLAGS -DINCLUDE_DIRECTORIES=${hwy_FOLDER})
    endif()
    try_run(SPOOL_PROBE_STATUS SPOOL_PROBE_BUILT ${PROJECT_BINARY_DIR} ${CMAKE_CURRENT_LIST_DIR}/processor_targets.cpp
            CXX_STANDARD 20 ${probe} RUN_OUTPUT_VARIABLE printed)
    set(SPOOL_PROCESSOR_TARGETS "${printed}" CACHE INTERNAL "The Highway targets of this processor, best first")
  endif()
  foreach(candidate IN LISTS SPOOL_PROCESSOR_TARGETS)
    if(candidate IN_LIST vector_targets)
      set(vector_targets ${candidate})
      install(CODE "message(WARNING \"SPOOL_NATIVE is on, so these kernels need a processor with ${candidate}\")")
      if(NOT candidate STREQUAL NEON)
        # Not even the portable target, which takes as long to compile.
        set(only_native HWY_COMPILE_ONLY_STATIC HWY_BASELINE_TARGETS=HWY_${candidate})
      endif()
      break()
    endif()
  endforeach()
endif()
list(APPEND vector_targets EMU128 SCALAR)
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
# Any code that asks Highway for its targets needs these, to see the same ones as the library.
set(SPOOL_HIGHWAY_DEFINITIONS HWY_BROKEN_EMU128=0 "HWY_DISABLED_TARGETS=~(${vector_targets})" ${only_native})

# Only the kernels get them, so a change of targets recompiles nothing else. A kernel includes itself once for
# each target, and so must be compiled alone.
foreach(source ${sources})
  file(STRINGS ${source} includes_itself REGEX "^#include <hwy/foreach_target.h>")
  if(includes_itself)
    set_property(SOURCE ${source} APPEND PROPERTY COMPILE_DEFINITIONS ${SPOOL_HIGHWAY_DEFINITIONS})
    set_property(SOURCE ${source} PROPERTY SKIP_UNITY_BUILD_INCLUSION ON)
  endif()
endforeach()
