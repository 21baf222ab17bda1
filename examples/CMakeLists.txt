add_library(stepgrad_zoo STATIC zoo/layer_list.cpp zoo/models.cpp zoo/workloads.cpp)
stepgrad_set_options(stepgrad_zoo)
target_include_directories(stepgrad_zoo PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(stepgrad_zoo PUBLIC stepgrad::stepgrad)

# A program made of all the sources in a folder. Those that read flags are left unoptimized: they
# run once, and CLI11 then compiles several times faster.
function(stepgrad_add_program name folder flags_source)
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  add_executable(${name} ${sources})
  stepgrad_set_options(${name})
  set_source_files_properties(${folder}/${flags_source} PROPERTIES COMPILE_OPTIONS -O0)
  target_link_libraries(${name} PRIVATE stepgrad_zoo CLI11::CLI11 fmt::fmt ${ARGN})
endfunction()

add_subdirectory(shakespeare)
add_subdirectory(spoken_digits)
stepgrad_add_program(stepgrad-demo ${CMAKE_CURRENT_SOURCE_DIR}/demo options.cpp)
add_subdirectory(course)
add_subdirectory(accuracy)
add_subdirectory(command)
