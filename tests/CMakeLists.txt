find_package(Catch2 REQUIRED)

# One program for each layer of the library, and one CTest test for each source file.
file(GLOB support_sources CONFIGURE_DEPENDS support/*.cpp)
add_library(stepgrad_test_support OBJECT ${support_sources})
stepgrad_set_options(stepgrad_test_support)
target_include_directories(stepgrad_test_support PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(stepgrad_test_support PUBLIC stepgrad_zoo Catch2::Catch2 xtensor)
# Tests spend their time in the library, and unoptimized they compile several times faster.
target_compile_options(stepgrad_test_support PUBLIC -O0)

foreach(layer core nn quant examples)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${layer}/*_test.cpp)
  if(NOT sources)
    continue()
  endif()
  add_executable(test-${layer} ${sources})
  stepgrad_set_options(test-${layer})
  target_link_libraries(test-${layer} PRIVATE stepgrad_test_support)
  foreach(source ${sources})
    get_filename_component(name ${source} NAME_WE)
    add_test(NAME ${layer}/${name} COMMAND test-${layer} --filenames-as-tags "[#${name}]"
             WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
  endforeach()
endforeach()
