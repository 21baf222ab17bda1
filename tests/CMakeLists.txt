file(GLOB support_sources CONFIGURE_DEPENDS support/*.cpp)
add_library(stepgrad_test_support OBJECT ${support_sources})
stepgrad_set_options(stepgrad_test_support)
target_include_directories(stepgrad_test_support PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_include_directories(stepgrad_test_support SYSTEM PUBLIC ${PROTOZERO_INCLUDE_DIR})
target_link_libraries(stepgrad_test_support PUBLIC stepgrad_zoo Catch2::Catch2 xtensor)
# Tests spend their time in the library, and unoptimized they compile several times faster.
target_compile_options(stepgrad_test_support PUBLIC -O0)

# One program for each folder of tests, and one CTest test for each source file.
add_custom_target(catch-programs)
foreach(layer core nn quant examples threads)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${layer}/*_test.cpp)
  add_executable(test-${layer} ${sources})
  add_dependencies(catch-programs test-${layer})
  stepgrad_set_options(test-${layer})
  target_link_libraries(test-${layer} PRIVATE stepgrad_test_support)
  # A compiler cache saves more, and cannot cache what uses a precompiled header.
  if(NOT CMAKE_CXX_COMPILER_LAUNCHER)
    target_precompile_headers(test-${layer} PRIVATE support/testing.hpp)
  endif()
  foreach(source ${sources})
    get_filename_component(name ${source} NAME_WE)
    # Catch2 3 would shuffle the cases, and with them the numbers that each draws.
    add_test(NAME ${layer}/${name} COMMAND test-${layer} --order decl --filenames-as-tags "[#${name}]"
             WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
    # Catch2 2 reports success when the filter selects nothing.
    set_tests_properties(${layer}/${name} PROPERTIES FAIL_REGULAR_EXPRESSION "No tests ran")
  endforeach()
endforeach()

# Our side of the checks in peers/, which `make check-peers` runs.
add_custom_target(peer-programs)
file(GLOB peer_sources CONFIGURE_DEPENDS peers/*.cpp)
foreach(source ${peer_sources})
  get_filename_component(name ${source} NAME_WE)
  add_executable(peer-${name} EXCLUDE_FROM_ALL ${source})
  stepgrad_set_options(peer-${name})
  target_include_directories(peer-${name} PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
  target_link_libraries(peer-${name} PRIVATE stepgrad_zoo fmt::fmt)
  add_dependencies(peer-programs peer-${name})
endforeach()

target_sources(peer-write_c PRIVATE support/random_model.cpp)
target_sources(peer-write_onnx PRIVATE support/onnx_cases.cpp support/random_model.cpp)
target_sources(peer-write_stored PRIVATE support/random_model.cpp)
target_compile_options(peer-write_onnx PRIVATE -O0)
target_compile_options(peer-write_stored PRIVATE -O0)

add_subdirectory(project)
if(STEPGRAD_BUILD_FUZZERS)
  add_subdirectory(fuzz)
endif()
